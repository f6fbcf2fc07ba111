"""Runs a trainer that nobody edits, and watches its sessions: `audit` and `run`.

`script.py` starts it, `watcher.py` sees each step, and `steps.py` says what a step does. `audit/`
only looks on, and `restoring.py` puts a restore in.
"""
