"""Scaling channels: which channels must scale as one, and by how much."""
