"""ROS-shaped messages in and out, with no ROS import."""
