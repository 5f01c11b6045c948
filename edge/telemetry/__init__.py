"""Poses, read from whatever recorded them."""
