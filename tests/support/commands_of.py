"""A model's needs and commands, without a process for each."""

import asyncio
from itertools import pairwise

from ggufscope.memory.commands import Settings, commands_for
from ggufscope.memory.estimate import estimator_of
from ggufscope.memory.model_address import address_of
from ggufscope.memory.offload import place
from ggufscope.native.opening import open_on
from ggufscope.sources.native import NativeHost

_BEAR_ON_MEMORY = ("-c", "-b", "-ub", "-np", "-ctk", "-ctv", "-fa", "-ngl", "--n-cpu-moe", "-dev")


def _with_model(name, work):
    async def job():
        host = NativeHost()
        try:
            return await work(await open_on(host, name))
        finally:
            await host.close()

    return asyncio.run(job())


def estimator_for(name):
    return _with_model(name, estimator_of)


def commands(name, context=64, cache_type="f16", machine=None):
    async def work(model):
        needed = await estimator_of(model)
        settings = Settings(context, cache_type, machine and place(needed, context, cache_type, machine))
        return commands_for(model, needed, await address_of(model), settings)

    return {command.name: command for command in _with_model(name, work)}


def memory_flags(command):
    """Its context and its other flags as llama-fit-params takes them, or None if it does not run the model."""
    given = dict(pairwise(command.words))
    if command.name == "bench":
        given["-c"] = int(given["-p"]) + int(given["-d"])
    flags = {flag: given[flag] for flag in _BEAR_ON_MEMORY if flag in given}
    return (flags.pop("-c"), *(word for pair in flags.items() for word in pair)) if flags else None
