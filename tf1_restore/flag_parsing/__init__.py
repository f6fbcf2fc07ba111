"""The options as flags, for training binaries and for the commands."""
