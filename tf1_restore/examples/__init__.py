"""Training binaries to run and to copy from."""
