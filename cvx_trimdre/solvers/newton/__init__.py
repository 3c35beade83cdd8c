"""The second-order solver."""
