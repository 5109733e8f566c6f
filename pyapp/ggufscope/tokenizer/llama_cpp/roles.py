"""Which tokens llama.cpp treats as special, from the keys and from names that it knows by heart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ggufscope.text import printable, some
from ggufscope.tokenizer.llama_cpp.metadata import PREFIX, Keys
from ggufscope.tokenizer.vocabulary import Kind

# Role: the keys that give it, each followed by _token_id. A later one wins.
ROLE_KEYS = {
    "bos": ["bos"],
    "eos": ["eos"],
    "eot": ["eot"],
    "eom": ["eom"],
    "unk": ["unknown"],
    "sep": ["seperator"],  # sic
    "pad": ["padding"],
    "mask": ["mask"],
    "fim_pre": ["fim_pre", "prefix"],
    "fim_suf": ["fim_suf", "suffix"],
    "fim_mid": ["fim_mid", "middle"],
    "fim_pad": ["fim_pad"],
    "fim_rep": ["fim_rep"],
    "fim_sep": ["fim_sep"],
}
NO_TOKEN = 2**32 - 1  # as some converters write it
_DEEPSEEK = "<\uff5c{}\uff5c>".format
_TURN_ENDS = [
    *("<|eot_id|>", "<|im_end|>", "<|end|>", "<end_of_turn>", "<end_of_utterance>", "<EOT>", "_<EOT>", "[EOT]"),
    *(_DEEPSEEK("end▁of▁sentence"), "<|endoftext|>", "<|end_of_text|>"),
]
# The tokens that take a role for which the file has no key.
_BY_NAME = {
    "eot": _TURN_ENDS,
    "eom": ["<|eom_id|>"],
    "fim_pre": [
        *("<|fim_prefix|>", "<fim-prefix>", "<fim_prefix>", _DEEPSEEK("fim▁begin"), "<PRE>", "▁<PRE>"),
        *("<|code_prefix|>", "<|prefix|>", "<|plamo:fim_prefix|>"),
    ],
    "fim_suf": [
        *("<|fim_suffix|>", "<fim-suffix>", "<fim_suffix>", _DEEPSEEK("fim▁hole"), "<SUF>", "▁<SUF>"),
        *("<|code_suffix|>", "<|suffix|>", "<|plamo:fim_suffix|>"),
    ],
    "fim_mid": [
        *("<|fim_middle|>", "<fim-middle>", "<fim_middle>", _DEEPSEEK("fim▁end"), "<MID>", "▁<MID>"),
        *("<|code_middle|>", "<|middle|>", "<|plamo:fim_middle|>"),
    ],
    "fim_pad": ["<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"],
    "fim_rep": ["<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"],
    "fim_sep": ["<|file_sep|>", "<|plamo:file_separator|>"],
}
STOP_NAMES = [
    *_TURN_ENDS,
    *("<|eom_id|>", "<|eot|>", "<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "</s>", "[EOS]", "<eos>"),
    *("<turn|>", "<|tool_response>", "[e~[", "<|ifm|im_end|>"),
]
_STOPPING_ROLES = ("eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep")
_ALWAYS_READ = ("<|channel|>", "<|message|>", "<|start|>", "<|constrain|>")


@dataclass(frozen=True)
class Roles:
    ids: dict[str, int]
    stops: frozenset[int]
    retyped: dict[int, Kind]  # what llama.cpp takes these tokens for, whatever the file says
    notes: list[str]


def roles_of(
    keys: Keys, stored: Sequence[str], kinds: Sequence[int], ids: Mapping[str, int], defaults: dict[str, int]
) -> Roles:
    roles, notes = _stated(keys, len(stored), defaults)
    retyped: dict[int, Kind] = {}
    for role, names in _BY_NAME.items():
        if role not in roles and (known := [ids[name] for name in names if name in ids]):
            roles[role] = known[0]
            retyped[known[0]] = Kind.CONTROL

    stop_names = STOP_NAMES + (["<|user|>", "<|observation|>"] if keys.text("pre") == "flint" else [])
    stops = {name: ids[name] for name in stop_names if name in ids}
    retyped |= dict.fromkeys(stops.values(), Kind.CONTROL)
    retyped |= {ids[name]: Kind.USER_DEFINED for name in _ALWAYS_READ if name in ids}
    stops |= {stored[roles[role]]: roles[role] for role in _STOPPING_ROLES if role in roles}
    # Where a reply has several messages, <|end|> ends only one of them.
    if "<|end|>" in stops and stops.keys() & {"<|call|>", "<|calls|>"} and stops.keys() & {"<|return|>", "<|flush|>"}:
        retyped[stops.pop("<|end|>")] = Kind.USER_DEFINED
    # To these families </s> is HTML.
    if "</s>" in stops and (stops.keys() & {"<|tool_response>", "<|plamo:eos|>"} or '<rfl:parameter name="' in ids):
        retyped[stops.pop("</s>")] = Kind.NORMAL

    if promoted := [stored[token] for token, kind in retyped.items() if kind == Kind.CONTROL != kinds[token]]:
        notes.append(
            f"The file does not mark {printable(some(promoted))} as control, but llama.cpp does, by name alone."
        )
    return Roles(roles, frozenset(stops.values()), retyped, notes)


def _stated(keys: Keys, count: int, defaults: dict[str, int]) -> tuple[dict[str, int], list[str]]:
    roles = {role: token for role, token in defaults.items() if token < count}
    notes = []
    for role, names in ROLE_KEYS.items():
        for name in names:
            token = keys.token_id(f"{name}_token_id")
            if token is not None and token < count:
                roles[role] = token
            elif token is not None and token != NO_TOKEN:
                notes.append(f"{PREFIX}{name}_token_id is {token}, past the last token, so llama.cpp ignores it.")
    return roles, notes
