"""A model described for people and for programs."""
