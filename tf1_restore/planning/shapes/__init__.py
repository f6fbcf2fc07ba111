"""The rules that let a tensor change its shape on the way."""
