"""Images from k-space, for any operator and on any back end."""
