"""The back end on the processor."""
