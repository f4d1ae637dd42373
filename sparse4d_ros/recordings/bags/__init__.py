"""Reading every form of bag, and writing ROS 2 MCAP files."""
