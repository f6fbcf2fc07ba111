"""What builds on a restore and runs a model: comparing and exporting. No restore needs it."""
