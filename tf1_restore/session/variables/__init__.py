"""Finds a live graph's variables, and reads, sets and initializes them in a session."""
