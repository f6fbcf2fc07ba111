"""Rename rules, and the names that they give."""
