"""The main job, in a live session: restore, resume, copy and import. TensorFlow enters here."""
