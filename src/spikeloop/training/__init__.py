"""One trainer for every world."""
