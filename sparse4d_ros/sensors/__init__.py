"""From camera and pose messages to Frames, for the node and for recordings alike."""
