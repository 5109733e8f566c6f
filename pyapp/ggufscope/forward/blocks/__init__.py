"""The blocks of a decoder: which steps each has, in llama.cpp's names, from a model's record, settings and weights."""
