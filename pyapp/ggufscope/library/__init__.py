"""The blocking library. Each call imports its work when it is first made, so that opening a model stays quick."""
