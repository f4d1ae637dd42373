"""Plays a recording to the node."""
