"""Work from files to files, without TensorFlow."""
