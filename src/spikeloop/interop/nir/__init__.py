"""NIR graphs, in both directions."""
