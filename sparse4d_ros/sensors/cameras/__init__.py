"""Each camera's messages and calibration."""
