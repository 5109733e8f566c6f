__version__ = "0.1.0"

LLAMA_CPP = (
    "llama.cpp 1.0.0"  # the reference: verdicts, ids and estimates are those of this build, and the tests run it
)
