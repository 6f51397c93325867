"""A controller as C99, in float or in fixed point."""
