"""Finds a world's parameters from the log of a real machine."""
