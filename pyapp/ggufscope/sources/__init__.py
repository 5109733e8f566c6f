"""Bytes from somewhere: local files, HTTP ranges and the Hugging Face Hub."""
