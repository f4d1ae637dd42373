"""Feeding a recording's frames to a Perception that looks ahead."""
