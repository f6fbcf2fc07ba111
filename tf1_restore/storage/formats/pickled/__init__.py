"""The formats that are pickles. They are read as data, and nothing that they name is ever run."""
