"""Scores detections against labels, and logs against field inventories."""
