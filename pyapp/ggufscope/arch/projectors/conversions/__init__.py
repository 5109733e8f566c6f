"""How llama.cpp's converter makes each type of projector from a multimodal checkpoint."""
