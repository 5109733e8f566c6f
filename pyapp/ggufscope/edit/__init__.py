"""Changing a GGUF's keys and tensor names. The result is a new file, of which only the header is ever in memory."""
