"""What a fit found, and how far it can be trusted."""
