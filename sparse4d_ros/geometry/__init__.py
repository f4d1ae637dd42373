"""Poses, cameras, boxes, and the data types that everything shares."""
