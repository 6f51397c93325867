"""A Gymnasium environment as a world. Worker processes import this package, so it imports nothing itself."""
