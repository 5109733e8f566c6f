"""One pass over a prompt in float32, step by step, and the first step at which another side differs."""
