"""Ways to fit a head on embeddings, behind one interface."""
