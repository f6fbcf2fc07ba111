"""Copies between live variables, again and again."""
