"""Files that ship with Quantlens."""
