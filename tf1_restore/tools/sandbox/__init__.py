"""Runs a model on made-up inputs, with no effect on anything. `compare` and the exports use it."""
