"""Encodings that several formats use: checksums, tables, protobuf and JSON."""
