"""Synthetic surveys with known trees, for trying TreeScout without a recording."""
