"""The plan: its rows, how it is shown, and how it is stored."""
