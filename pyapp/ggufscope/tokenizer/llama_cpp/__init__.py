"""A GGUF's tokenizer, as llama.cpp runs it: build 9222, and later source for what that build lacks."""
