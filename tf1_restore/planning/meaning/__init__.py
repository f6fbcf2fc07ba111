"""The convert step for layers that the source and the model store in different forms.

Equal names and shapes do not make a value mean the same on both sides. Each rule here looks at
both, and gives the steps from one form to the other. Start with `rules.py`, which lists them.
"""
