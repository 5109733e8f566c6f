"""The projector types of llama.cpp's mtmd library: one record for each, and what a file of that type must hold."""
