"""Measures, review lists and reports."""
