"""Changes of basis that are folded into a transformer's weights, and are exact in float."""
