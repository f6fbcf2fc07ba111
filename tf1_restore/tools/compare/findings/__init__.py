"""Turns what the runs showed into verdicts and causes.

`verdicts.py` gathers what the others find. To name a new kind of cause, state it in `facts.py`.
"""
