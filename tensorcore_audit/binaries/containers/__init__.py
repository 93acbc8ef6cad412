"""Finds the device code in a file, and the part of it that a GPU would load."""
