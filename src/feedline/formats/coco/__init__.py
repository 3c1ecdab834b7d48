"""COCO annotations and their images."""
