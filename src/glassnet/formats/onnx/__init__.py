"""ONNX, both ways."""

# The place among ONNX's gates of each of glassnet's, whose order is PyTorch's.
GATE_PLACES = {"RNN": (0,), "GRU": (1, 0, 2), "LSTM": (0, 2, 3, 1)}
METADATA_KEY = "glassnet"
