"""Whether a model is a faithful conversion or quant of its source."""
