"""Building the site, for build.py and for the wheel's build hook. Not shipped."""
