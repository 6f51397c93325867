"""From a NIR graph to a controller."""
