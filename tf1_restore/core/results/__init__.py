"""What `diff`, `compare` and `list_tensors` give, each with its picture."""
