"""The Sparse4D v3 training recipe."""
