"""Lidar, radar and other detectors as sources for the tracker. Imported only if a rig has one."""
