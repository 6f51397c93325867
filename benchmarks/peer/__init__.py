"""The published recipes, written plainly on sparx. They run in an environment of their own."""
