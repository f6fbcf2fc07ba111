"""Carries a plan out in a session, or in a training loop."""
