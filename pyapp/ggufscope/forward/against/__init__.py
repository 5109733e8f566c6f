"""A pass held against another model's, or against a dump. docs/trace.md has the method."""
