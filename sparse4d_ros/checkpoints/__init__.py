"""Model files and weights: ours, the authors', and their download."""
