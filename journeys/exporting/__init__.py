"""A trained model as ONNX graphs, for runtimes that are not Python."""
