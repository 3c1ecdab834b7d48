"""The steps of a `Dataset`. Most only do arithmetic on indices."""
