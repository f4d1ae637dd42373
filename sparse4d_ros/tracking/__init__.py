"""Track life cycle and smoothing."""
