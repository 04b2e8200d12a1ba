"""Plots. Each is handed finished figures."""
