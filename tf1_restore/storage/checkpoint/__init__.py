"""TensorFlow's checkpoints: finding, reading and writing them."""
