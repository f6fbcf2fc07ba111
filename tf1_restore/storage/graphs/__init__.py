"""Saved graphs, read and edited without TensorFlow."""
