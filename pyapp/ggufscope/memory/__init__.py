"""What it takes to run a model with llama.cpp: memory, its division between GPU and CPU, and commands."""
