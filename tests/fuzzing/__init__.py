"""Fuzzes every parser. `make fuzz` uses atheris; test_fuzzing.py is the quick seeded form."""
