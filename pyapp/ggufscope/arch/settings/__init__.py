"""What each key should be for a config.json, and what llama.cpp does with it or without it."""
