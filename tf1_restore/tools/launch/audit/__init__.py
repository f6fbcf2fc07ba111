"""`audit`: where each variable's value came from when a trainer began to train."""
