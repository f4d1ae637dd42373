"""Which images belong to one frame."""
