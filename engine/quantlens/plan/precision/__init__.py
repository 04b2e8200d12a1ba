"""The steps that keep an operator float because integers would ruin its values."""
