"""Paths and open files, on a disk or behind a URL."""
