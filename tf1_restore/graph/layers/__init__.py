"""Reads a forward pass as layers: what each variable is for, and which layer feeds which."""
