"""The panel about the selected tensor or operator."""
