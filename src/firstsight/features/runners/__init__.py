"""What runs a transformer's blocks: our 8-bit kernels, ONNX Runtime or PyTorch."""
