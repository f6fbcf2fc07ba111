"""Edits a GraphDef in place, for freezing, exporting and comparing."""
