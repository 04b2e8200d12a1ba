"""The error at each operator's result."""
