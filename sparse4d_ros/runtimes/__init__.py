"""The ways to run the network, behind the one protocol in `protocol.py`."""

# Each module has a `build` function, and is imported only when it is chosen. `auto` is the first.
RUNTIMES = {
    "torch": "sparse4d_ros.runtimes.torch_runtime",
    "onnx": "sparse4d_ros.runtimes.onnx.runtime",
}
