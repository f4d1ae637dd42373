"""Lidar, radar and other detectors: from their messages to the scans of a frame."""
