"""PyTorch as the oracle. It runs in an environment of its own: see `make test-torch`."""
