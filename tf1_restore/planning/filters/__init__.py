"""Patterns, and what `include` and `exclude` make of them."""
