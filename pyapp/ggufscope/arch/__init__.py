"""What a model means: a record for each architecture, its hyperparameters, and the names of its tensors."""
