"""The records of architectures, by family."""
