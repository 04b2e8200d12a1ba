"""One reader for each form that samples come in."""
