"""The text files that people write by hand."""
