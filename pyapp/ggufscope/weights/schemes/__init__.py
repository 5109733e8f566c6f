"""The ways in which a model stores a quantized matrix in several tensors: a file for each library."""
