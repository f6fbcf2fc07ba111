"""What `diff`, `compare` and `list_tensors` give, each with the document that shows it."""
