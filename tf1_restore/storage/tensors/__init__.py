"""Dtypes, raw arrays, and rectangular parts of tensors."""
