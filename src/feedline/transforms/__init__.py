"""Small column operations for `Dataset.map`."""
