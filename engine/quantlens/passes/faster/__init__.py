"""Equal forms of the 8-bit operators that LiteRT runs slowly."""
