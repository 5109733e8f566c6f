"""Faults that show only in the weights. `scan` reads them once, and the other modules judge what it noted."""
