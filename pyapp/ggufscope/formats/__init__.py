"""Bytes to a Model."""
