"""Where TensorFlow enters, and where its versions differ."""
