"""A model's needs and commands, without a process for each."""

import asyncio

from ggufscope.architecture.running.commands import Settings, commands_for
from ggufscope.architecture.running.memory import needs_of
from ggufscope.architecture.running.whereabouts import whereabouts_of
from ggufscope.library import open_on
from ggufscope.sources.native import NativeHost


def _with_model(name, work):
    async def job():
        host = NativeHost()
        try:
            return await work(await open_on(host, name))
        finally:
            await host.close()

    return asyncio.run(job())


def needs(name):
    return _with_model(name, needs_of)


def commands(name, context=64, cache_type="f16", offload=()):
    async def work(model):
        settings = Settings(context, cache_type, list(offload))
        return commands_for(model, await needs_of(model), await whereabouts_of(model), settings)

    return {command.name: command for command in _with_model(name, work)}
