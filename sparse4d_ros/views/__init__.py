"""From a rig's pictures to the network's inputs, for training and inference alike."""
