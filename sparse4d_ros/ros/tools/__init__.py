"""The demo and the benchmark, which watch the node from outside."""
