"""Imports a saved graph, with repairs."""
