"""Passes that change a `Graph` in place, a file for each. `inlining.flatten` gives a new one."""
