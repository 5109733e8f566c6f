"""What LoRA adapters, control vectors and imatrices hold."""
