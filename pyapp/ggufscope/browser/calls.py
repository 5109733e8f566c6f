"""Every call that the page can make. Its TypeScript types are generated from these functions' annotations."""

from collections.abc import Awaitable, Callable
from typing import Any

from ggufscope.browser import metadata, models, tensor, tree, upgrade

_FUNCTIONS: list[Callable[..., Awaitable[Any]]] = [
    models.survey,
    models.open_files,
    models.open_link,
    models.verify,
    models.close,
    upgrade.upgrade_gguf,
    metadata.metadata_rows,
    metadata.array_rows,
    metadata.value_text,
    tree.tree_rows,
    tensor.tensor_info,
    tensor.plan,
    tensor.tile,
    tensor.sample,
    tensor.anatomy,
]
CALLS = {function.__name__: function for function in _FUNCTIONS}
