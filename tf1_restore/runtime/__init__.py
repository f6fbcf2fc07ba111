"""Graphs and sessions: the only package that imports TensorFlow."""
