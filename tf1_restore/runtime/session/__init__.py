"""Reads, sets and initializes variables in a session."""
