"""What the tensors and keys say about the network."""
