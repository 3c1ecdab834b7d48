"""Linear maps from images to k-space."""
