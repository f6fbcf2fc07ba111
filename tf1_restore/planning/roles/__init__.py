"""Tells weights from statistics, moving averages and training state."""
