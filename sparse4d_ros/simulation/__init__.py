"""A generated driving world."""
