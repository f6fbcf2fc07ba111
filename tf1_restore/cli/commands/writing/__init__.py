"""The commands that make a new file or checkpoint."""
