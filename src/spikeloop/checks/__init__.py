"""What would waste a run, found before it starts."""
