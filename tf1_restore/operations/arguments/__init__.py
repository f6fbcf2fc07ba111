"""Turns a call's loose arguments into typed values, once."""
