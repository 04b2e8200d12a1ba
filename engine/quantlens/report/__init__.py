"""Renders what `explain` found as JSON, CSV and HTML. It decides nothing."""
