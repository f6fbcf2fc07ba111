"""Shows a result on a terminal, in a pipe, as JSON or as HTML.

A result describes itself as a `Document`, and there is one renderer for each medium. The renderers
know only the types in `document.py`, and give text that their callers write.
"""
