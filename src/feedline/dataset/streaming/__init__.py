"""The steps of a `Stream`, as a chain of generators."""
