"""What a live graph says about its variables."""
