"""`ggufscope.list_models`."""

from ggufscope.library.blocking import wait
from ggufscope.library.lists import StoredModels
from ggufscope.native.stored import search


def list_models() -> StoredModels:
    """The models of Ollama, the Hugging Face cache, LM Studio and llama.cpp. `open` takes the `name` of each."""
    return StoredModels(wait(search()).stored)
