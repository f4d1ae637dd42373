"""Whether the cameras and the ego pose can be believed, judged from the pictures alone."""
