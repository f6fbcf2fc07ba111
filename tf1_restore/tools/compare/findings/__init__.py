"""Turns what the runs showed into verdicts and causes."""
