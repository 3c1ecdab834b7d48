"""TEMPORARY."""

from feedline.dataset._chunk import Chunks as Chunks
