"""Labels the nodes of a graph. ``docs/graphs.md`` describes how."""
