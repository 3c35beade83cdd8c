"""The feature maps f(x)."""
