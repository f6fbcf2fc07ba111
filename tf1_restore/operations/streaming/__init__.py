"""Moves tensors from sources to an output, a chunk at a time."""
