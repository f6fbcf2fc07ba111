"""Models, checkpoints and processes that the tests share."""
