"""How other frameworks store the same weights: their axes, their names, and what else differs.

These are facts about one model. `checks/axes.py` and `fixes/transposes.py` apply them to a plan.
"""
