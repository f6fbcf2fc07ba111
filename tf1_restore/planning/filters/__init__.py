"""The select step: patterns, and what `include` and `exclude` make of them."""
