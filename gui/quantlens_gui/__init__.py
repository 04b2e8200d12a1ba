"""The Quantlens window."""
