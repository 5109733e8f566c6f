"""Bytes from somewhere: local files, HTTP ranges, the Hugging Face Hub, and the model stores of this machine."""
