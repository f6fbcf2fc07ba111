"""Writes that leave a whole output, whatever interrupts them."""
