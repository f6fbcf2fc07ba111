"""Finds the next step for each problem, and checks it by planning with it."""
