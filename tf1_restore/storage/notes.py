"""Plain information that a result has no place for, such as what a file holds besides tensors.

It is logged at INFO, and the commands print it on standard error.
"""

import logging

NOTES = logging.getLogger("tf1_restore.notes")
note = NOTES.info
