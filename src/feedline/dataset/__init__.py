"""Datasets, streams and their iterator. Knows no file format."""
