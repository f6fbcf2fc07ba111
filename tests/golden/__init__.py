"""Files that the release wrote, which every later version must read."""
