"""``fit(data)`` against its peers, with no validation labels. Prints tables of docs/graphs.md."""
