"""Quantlens."""
