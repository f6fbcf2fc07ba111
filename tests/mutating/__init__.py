"""Mutation testing, which `make mutate` runs."""
