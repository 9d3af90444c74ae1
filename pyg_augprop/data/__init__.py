"""Data sets, labels, views, backbones and the embedding cache."""
