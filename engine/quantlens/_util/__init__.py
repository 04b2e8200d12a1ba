"""Plumbing that knows nothing of models: errors, files, text, progress and cancelling."""
