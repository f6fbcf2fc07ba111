"""Runs the release's own tests, unchanged, against this code."""
