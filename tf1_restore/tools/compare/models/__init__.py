"""Each of the two models as a harmless copy that can be run and watched."""
