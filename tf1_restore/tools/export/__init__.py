"""Turns a training graph into a model for inference."""
