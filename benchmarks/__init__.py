"""Times tf1_restore against the stock tools. Run `make bench`."""
