"""Results as text, HTML and JSON, and the one way to write a file."""
