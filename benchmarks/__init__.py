"""Measurements of Quantlens on real models. Run each as `python -m benchmarks.NAME`."""
