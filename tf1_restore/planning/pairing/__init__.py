"""Decides which tensor of a source each variable takes."""
