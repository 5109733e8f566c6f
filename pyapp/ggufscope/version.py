__version__ = "0.1.0"

LLAMA_CPP_BUILD = "9222"  # the reference: verdicts, ids and estimates are those of this build, and the tests run it
LLAMA_CPP = f"llama.cpp build {LLAMA_CPP_BUILD}"
