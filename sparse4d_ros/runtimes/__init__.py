"""The ways to run the network, behind the one protocol in `protocol.py`."""

# Each module has a `build` function, and is imported only when it is chosen.
RUNTIMES = {"torch": "sparse4d_ros.runtimes.torch_runtime"}
