"""Blocks to numbers: one declaration per type."""
