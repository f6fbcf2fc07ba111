"""What a graph does with its variables, as plain data. No files, and no TensorFlow."""
