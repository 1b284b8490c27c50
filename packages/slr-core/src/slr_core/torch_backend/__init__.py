"""The torch back end of inference: networks, devices, weights and ONNX export."""
