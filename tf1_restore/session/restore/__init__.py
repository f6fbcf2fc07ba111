"""Carries a plan out in a session, or in a training loop. Begin with restorer.py."""
