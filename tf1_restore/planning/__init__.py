"""Decides what a restore, a rewrite or an export does, before any value is read.

It goes by names, shapes, dtypes and graphs, uses only the standard library, and touches no files.
Start with `restore_planner.py`, whose docstring lists the steps in order.
"""
