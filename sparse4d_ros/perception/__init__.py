"""The streaming step, from a Frame to a Result."""
