"""Keras models, modules and eager variables: their names, their values and their traced graph."""
