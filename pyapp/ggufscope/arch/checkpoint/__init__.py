"""The tensors that a config.json calls for, derived from the record of its architecture."""
