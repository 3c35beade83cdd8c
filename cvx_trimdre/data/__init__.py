"""Input as users give it: frames, validation, each kind of matrix, conditioning and memory."""
