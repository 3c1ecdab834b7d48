"""The compiled inner loops, one extension for each part."""
