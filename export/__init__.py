"""Turns trained networks into model folders. `exporting.export` is where it starts."""
