"""The host that the command line and the library share."""
