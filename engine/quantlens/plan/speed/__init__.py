"""Choosing the faster of two forms that are equally right, on LiteRT with XNNPACK.

The times are estimates from `targets.speed`, so a plan is the same on every machine.
"""
