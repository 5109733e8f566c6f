"""Activations that another program has written down. They know no model: `against/names.py` pairs them with steps."""
