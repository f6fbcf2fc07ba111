"""Encodings that several formats use: checksums, varints, sorted tables and protobuf."""
