"""Keras's files, and any other HDF5 file. Start at `weights.py`."""
