"""What runs a network: ONNX sessions, engines, devices and the export cache."""
