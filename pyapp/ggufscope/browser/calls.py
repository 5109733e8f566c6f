"""Every call that the page can make. Its TypeScript types are generated from these functions' annotations."""

from collections.abc import Awaitable, Callable
from typing import Any

from ggufscope.browser import (
    chat,
    file_map,
    metadata,
    models,
    tables,
    tensor,
    tensor_info,
    tokens,
    tree,
    upgrade,
    vocabulary,
)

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
    tree.tree_place,
    tree.tree_members,
    file_map.file_map,
    file_map.mapped_tensors,
    tensor_info.tensor_info,
    tensor_info.token_labels,
    tensor_info.find_tokens,
    tensor.plan,
    tensor.tile,
    tensor.sample,
    tensor.anatomy,
    tensor.locate,
    tensor.measuring_cost,
    tensor.measure,
    tensor.export_region,
    tables.number_lines,
    tables.byte_lines,
    chat.chat_templates,
    chat.render_chat,
    vocabulary.tokenizer_info,
    vocabulary.token_rows,
    vocabulary.token_detail,
    vocabulary.merge_rows,
    tokens.tokenize,
    tokens.token_ids,
    tokens.detokenize,
    tokens.token_difference,
]
CALLS = {function.__name__: function for function in _FUNCTIONS}
