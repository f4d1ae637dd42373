"""Where the vehicle is, and where its sensors are on it."""
