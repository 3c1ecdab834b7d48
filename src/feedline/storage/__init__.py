"""From patterns to files, the local cache, and publishing files atomically."""
