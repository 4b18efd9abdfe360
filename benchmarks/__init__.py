"""Times glassnet against PyTorch, JAX and ONNX Runtime: `python -m benchmarks --help`."""
