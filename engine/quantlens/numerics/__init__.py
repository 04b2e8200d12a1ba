"""The arithmetic of quantizing: ranges to parameters, and reals to integers and back."""
