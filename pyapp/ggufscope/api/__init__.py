"""Each operation once, from models to a frozen result. The page, the command line and the library all call these."""
