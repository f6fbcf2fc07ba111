"""The plan: its rows, and its forms as text and as JSON."""
