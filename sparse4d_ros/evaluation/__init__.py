"""Scores, as nuScenes' benchmarks define them."""
