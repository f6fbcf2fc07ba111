"""The record of a restore: writing it, and reading it back as a source."""
