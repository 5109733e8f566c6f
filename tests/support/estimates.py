"""The estimate beside that of llama-fit-params, under the flags of the command that is given for the model."""

import asyncio

from ggufscope.memory.commands import Settings, commands_for
from ggufscope.memory.estimate import estimator_of
from ggufscope.memory.model_address import ModelAddress
from tests.support.commands_of import memory_flags
from tests.support.inner import model_of
from tests.support.sparse_models import fit, measured

MIB = 2**20


def compared(path, settings):
    """For each context and cache type, MiB of weights, cache and compute: ours, then llama.cpp's.

    A type that we call refused must be refused, and gives no pair.
    """
    estimate = asyncio.run(estimator_of(model := model_of(path)))
    for context, cache_type in settings:
        if estimate.refusal(cache_type):
            assert fit(path, context, "-ctk", cache_type, "-ctv", cache_type).returncode, f"{cache_type} is taken"
            continue
        found = commands_for(model, estimate, ModelAddress(str(path)), Settings(context, cache_type, None))
        command = next((each for each in found if each.name == "server"), found[0])
        memory = estimate.memory(context, cache_type)
        ours = [size / MIB for size in (memory.weights, memory.cache, memory.compute)]
        yield ours, measured(path, *memory_flags(command))
