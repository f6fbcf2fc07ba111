"""Finds what corresponds in the two models before anything runs: layers, tensors and inputs."""
