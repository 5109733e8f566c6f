"""From a checkpoint's names to a projector's, with the tables that several types share.

A table's rows are parted by commas. Each has the end of a module's name in the checkpoint, then the GGUF's names for
what is made from it. The first may have groups in brackets, `|` and `?`. `#` stands for a number and `*` for any
text, on both sides in the same order; tensors that differ in a number that is left over are stacked. A GGUF's name
gets the tensor's ending, such as `.bias`, or else `.weight`; but none if it ends in a dot.
"""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

_ENDING = r"(?:\.linear)?(?:[._](?P<ending>weight|bias|(?:in|out)put_(?:min|max)))?$"
_NOTATION = str.maketrans({".": r"\.", "(": "(?:", "#": r"([0-9]{1,9})", "*": r"([\w.]+?)"})
_LONGEST_NAME = 512


class Targets(NamedTuple):
    names: list[str]
    is_stacked: bool = False


@cache
def _rows(table: str) -> list[tuple[re.Pattern[str], list[str]]]:
    rows = (row.split() for row in table.split(","))
    return [(re.compile(rf"(?:^|\.)(?:{source.translate(_NOTATION)}){_ENDING}"), names) for source, *names in rows]


def _filled(name: str, parts: Iterable[str], ending: str) -> str:
    for part in parts:
        name = re.sub(r"[#*]", part, name, count=1)
    return name[:-1] if name.endswith(".") else f"{name}.{ending}"


def targets_of(source: str, tables: Iterable[str]) -> Targets:
    for table in tables if len(source) <= _LONGEST_NAME else ():
        for pattern, names in _rows(table):
            if match := pattern.search(source):
                parts = [part for part in match.groups()[:-1] if part is not None]
                filled = [_filled(name, parts, match["ending"] or "weight") for name in names]
                return Targets(filled, len(parts) > len(re.findall(r"[#*]", names[0])))
    return Targets([])


def under(source: str, prefix: str, table: str) -> str:
    """The same rows, for modules inside another."""
    rows = (row.split() for row in table.split(","))
    return ", ".join(" ".join([f"{source}.({own})", *(f"{prefix}.{name}" for name in names)]) for own, *names in rows)


def vision_layers(table: str) -> str:
    return under("(layers?|blocks|resblocks).#", "v.blk.#", table)


def audio_layers(table: str) -> str:
    return under("(layers|conformer).#", "a.blk.#", table)


_ATTN = "(self_attn|attn|attention)"
ATTENTION = (
    f"{_ATTN}.(q|q_proj|wq|query|linear_q|to_q)|wq attn_q, {_ATTN}.(k|k_proj|wk|key|linear_k)|wk attn_k, "
    f"{_ATTN}.(v|v_proj|wv|value|linear_v)|wv attn_v, "
    f"{_ATTN}.(qkv|wqkv|w_qkv|qkv_proj|query_key_value|in_proj)|wqkv attn_qkv, "
    f"{_ATTN}.(out_proj|o_proj|proj|wo|dense|projection_layer|linear_out|to_out|post)|wo attn_out, "
    f"{_ATTN}.(q_norm|q_layernorm) attn_q_norm, {_ATTN}.(k_norm|k_layernorm) attn_k_norm"
)
GATED = (
    "(mlp|feed_forward).(gate_proj|w1) ffn_gate, (mlp|feed_forward).(up_proj|w3) ffn_up, "
    "(mlp|feed_forward).(down_proj|w2) ffn_down"
)
QKV = "attn_q attn_k attn_v"
VIT = ", ".join(
    [
        vision_layers(
            f"{ATTENTION}, {GATED}, "
            "layer_norm1|norm_?1|input_layernorm|attention_norm|operator_norm|layernorm_before|ln_1 ln1, "
            "layer_norm2|norm_?2|post_attention_layernorm|ffn_norm|layernorm_after|ln_2 ln2, "
            "mlp.(fc1|linear_fc1|c_fc|dense_h_to_4h) ffn_up, mlp.(fc2|linear_fc2|c_proj|dense_4h_to_h) ffn_down, "
            "ls_?1(.gamma)?|lambda_1|layer_scale1.lambda1 ls1, ls_?2(.gamma)?|lambda_2|layer_scale2.lambda1 ls2"
        ),
        "patch_embedding|patch_embed(ding)?.proj|patch_conv|patch_embeddings.projection v.patch_embd",
        "position_embeddings?|positional_embedding(_vlm)?|pos_emb(ed)? v.position_embd",
        "class_embedding|cls_token|cls_embedding v.class_embd.",
        "pre_layrnorm|pre_layernorm|layernorm_pre|ln_pre v.pre_ln",
        "post_layernorm|layernorm_post|ln_post|final_layernorm v.post_ln",
    ]
)
TWO_FRAMES = "(patch_embed.proj|patch_embedding|patchifier).weight v.patch_embd v.patch_embd.weight.1."
LINEARS = under("(multi_modal_projector|mlp_AR)", "mm", "linear_# #, (layer_|pre_)?norm input_norm")
MERGER = "(merger|adapter).mlp.# mm.#"
QUERY_FORMER = ", ".join(
    f"{source}.attention.query {name}_q, {source}.attention.key {name}_k, {source}.attention.value {name}_v, "
    f"{source}.output.dense {name}_out, {source}.output.LayerNorm {name}_norm"
    for source, name in (("attention", "self_attn"), ("crossattention", "cross_attn"))
)
QUERY_FORMER += ", intermediate_query.dense ffn_up, output_query.dense ffn_down, output_query.LayerNorm ffn_norm"
