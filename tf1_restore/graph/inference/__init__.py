"""Finds the model in a training graph: its outputs, its switches, and what is random in it."""
