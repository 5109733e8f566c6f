"""Every call that the page can make. Its TypeScript types are generated from these functions' annotations."""

from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any

# By module. Each is imported at its first call, so that the engine starts without those of views that nobody opens.
_CALLS = {
    "models": "survey open_files open_link verify close",
    "worker_pool": "take_over",
    "upgrade": "upgrade_gguf",
    "overview": "overview",
    "grid": "layer_grid grid_tensor",
    "checks": "check_header check_tokenizer check_quants report",
    "scan": "scan_costs run_scan scan_progress scan_outcome pass_on_scans scan_grid scan_hashes",
    "metadata": "metadata_rows array_rows value_text",
    "editing": "apply_edits added_errors edit_command blob_parts copy_bytes editable_value value_types token_edits",
    "tree": "tree_rows tree_place tree_members",
    "file_map": "file_map mapped_tensors",
    "tensor_info": "tensor_info",
    "token_rows": "token_labels find_tokens",
    "tensor": "locate measuring_cost measure export_region",
    "tables": "number_lines byte_lines",
    "graph": "model_graph",
    "chat": "chat_templates render_chat",
    "vocabulary": "tokenizer_info token_rows token_detail merge_rows",
    "tokens": "tokenize token_ids detokenize token_difference",
    "compare": """
        compare_models compare_headers change_rows tensor_names compare_values value_state result_rows compare_grid
        compare_report
    """,
    "verification": "origin_of verify_values verdicts verification_report",
    "side_by_side": "side_by_side residual_of",
    "heatmap": "matrix_cost matrix_tile matrix_sample matrix_value",
    "imatrix": "imatrix_info imatrix_grid importance_matrix column_importance",
    "control_vector": "control_vector_info",
    "adapter": "adapter_info adapter_matrix",
    "trace": "trace_outlook start_trace run_trace trace_state",
    "trace_dumps": "dump_info",
    "trace_grid": "trace_grid",
    "trace_steps": "trace_step step_pictures attention_picture expert_picture expert_rows",
    "trace_lens": "trace_lens",
    "run": "run_plan listed_fits",
}
MODULES = {name: module for module, names in _CALLS.items() for name in names.split()}


def function_of(name: str) -> Callable[..., Awaitable[Any]]:
    function: Callable[..., Awaitable[Any]] = getattr(import_module(f"ggufscope.browser.{MODULES[name]}"), name)
    return function
