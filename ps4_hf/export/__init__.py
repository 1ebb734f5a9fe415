"""A model in other forms: a Hub folder with a card, or ONNX."""
