"""The commands that look at a model or a checkpoint."""
