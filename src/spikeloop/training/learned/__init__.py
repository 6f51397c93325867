"""Gradients for a world that has none: the world gives every value, and a learned model gives the slopes."""
