"""Words the problems of a restore, each with an offer: an option that the user can paste.

An offer needs as much evidence as an action does. Most are tried first, by matching again.
`advice.py` chooses among them.
"""
