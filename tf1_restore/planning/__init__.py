"""Decides what a restore does from names, shapes and dtypes. Standard library only, no I/O."""
