"""Solutions along a sequence of penalty strengths."""
