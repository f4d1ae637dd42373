"""Scores, by nuscenes-devkit's own code."""
