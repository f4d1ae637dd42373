"""The Sparse4D networks: plain modules that hold no state between frames."""
