"""A user's own network: any torch module, or ONNX graph, from the observation to 52 logits."""
