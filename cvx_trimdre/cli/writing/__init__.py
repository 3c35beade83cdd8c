"""What the commands put out: findings, a line for each row, and the checks of their paths."""
