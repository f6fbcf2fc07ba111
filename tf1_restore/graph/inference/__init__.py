"""Finds the model in a training graph: its losses, outputs, switches and random ops."""
