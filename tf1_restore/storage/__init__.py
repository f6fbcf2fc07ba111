"""Reads and writes files, without TensorFlow."""
