"""The pair step: which tensor of a source each variable takes.

`methods.py` runs `pair_by`, whose choices act as further renames. `by_name.py` then looks each
variable up.
"""
