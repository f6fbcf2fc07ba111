"""The check step: evidence that a plan whose names and shapes fit would still give a wrong model.

`evidence.py` lists the checks.
"""
