"""Faster stand-ins for parts of the network. Tests hold each equal to the part it replaces."""
