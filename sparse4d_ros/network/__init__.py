"""The Sparse4D networks, which hold no state between frames, and their checkpoints."""
