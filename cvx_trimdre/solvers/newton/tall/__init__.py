"""The solver for data that is costly to read: each pass gives a step, and the last the proof."""
