"""Sightings in, trees out."""
