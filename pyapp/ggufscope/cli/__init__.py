"""The command line and its local server. The only code that prints."""
