"""The engine: datasets, streams, and the seams for sources and transforms."""
