"""`compare`: whether a restored model computes what its source did, layer by layer.

`planned.py` has the steps in order. `matching/` finds what corresponds in the two graphs,
`experiment.py` runs both, and `findings/` turns what the runs showed into verdicts and causes.
"""
