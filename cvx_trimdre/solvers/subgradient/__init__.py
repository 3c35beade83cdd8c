"""The first-order solver."""
