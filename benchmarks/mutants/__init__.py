"""Damaged copies of sound inputs, and what the product is asked to do with each."""
