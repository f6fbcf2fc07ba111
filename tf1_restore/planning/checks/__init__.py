"""Looks for evidence that a plan whose names and shapes fit would still give a wrong model."""
