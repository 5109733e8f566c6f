"""What differs between models, and what the files that go with a model hold."""
