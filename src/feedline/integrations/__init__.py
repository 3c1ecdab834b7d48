"""Bridges to frameworks and tools. Import the one that you need."""
