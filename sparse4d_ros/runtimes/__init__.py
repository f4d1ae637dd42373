"""Ways to run the network, behind one protocol. Tests hold each equal to the plain network."""
