"""A GGUF's tokenizer, as the reference llama.cpp runs it."""
