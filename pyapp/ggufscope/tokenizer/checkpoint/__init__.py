"""The tokenizer of a safetensors checkpoint, from the files beside it."""
