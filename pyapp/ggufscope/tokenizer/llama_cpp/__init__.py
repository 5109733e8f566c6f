"""A GGUF's tokenizer, as llama.cpp runs it: the reference build, and later source for what that build lacks."""
