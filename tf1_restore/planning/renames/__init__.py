"""The rename step: the kinds of rule, and what they make of a source's names."""
