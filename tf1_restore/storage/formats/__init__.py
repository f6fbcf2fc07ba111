"""The other formats, a file for each, and their registry."""
