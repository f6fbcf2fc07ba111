"""Values that every other folder shares. Standard library only."""
