"""Accuracy and speed beside the peers. Run each with ``python -m benchmarks.NAME``."""
