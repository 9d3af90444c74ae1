"""``fit(data)`` beside PyG's models, with no validation labels."""
