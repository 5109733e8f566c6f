"""How the tensors connect, inferred from their names and shapes."""
