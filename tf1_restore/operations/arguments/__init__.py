"""Turns a call's keywords, or the words of a command line, into checked values."""
