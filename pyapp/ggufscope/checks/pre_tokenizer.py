"""Which pre-tokenizers may have cut the text that a BPE vocabulary was trained on.

No merge reaches from one word into the next, so the right one leaves every trained token whole. Of those that do,
the likeliest cuts the most: a laxer one would have let training make tokens that the vocabulary lacks.
"""

from ggufscope import jobs
from ggufscope.tokenizer.llama_cpp import splitting
from ggufscope.tokenizer.llama_cpp.metadata import Keys, decoded
from ggufscope.tokenizer.llama_cpp.pre_tokenizers import PRE_TOKENIZERS
from ggufscope.tokenizer.spelling import from_byte_level

_SAMPLE = 1500  # tokens
_MOST = 3
_STRAYS = 0.03  # of the sample, since a vocabulary may have been extended by other rules
_NEAR = 5  # probes
_PROBES = [
    *("12", "123", "1234", " 1", ".a", "_a", "(a", "\ta", "aB", " aB", "'a", "a's", " don't", ".\n", ";\n/", "\n\n"),
    *(" \n", "\n ", "  ", " .", "()", "+=", "._", " a", "a1", "a a", "a-", "a\u0301", "\u0915\u093f", "a\u4e2d"),
    *(" \u4e2d", "\uff0c\u4e2d"),
]


async def _trained(keys: Keys) -> list[str]:
    """A sample of the texts that merges make. Those of plain letters tell little, so others come first."""
    merges = keys.strings("merges")
    made = await decoded(merges, "Reading the merges") if merges else []
    kinds: dict[str, str] = {}
    for at, merge in enumerate(made):
        if not (merge.isascii() and merge.replace(" ", "").islower() and merge.replace(" ", "").isalpha()):
            text = from_byte_level(merge.replace(" ", "")).decode(errors="replace")
            if "\ufffd" not in text:  # or it holds part of a character
                kinds.setdefault(splitting.shape_of(text), text)
        await jobs.progress("Reading the merges", at, len(made))
    return list(kinds.values())[:_SAMPLE]


def _cuts(text: str, steps: tuple[splitting.Step, ...]) -> bool:
    return len(list(splitting.words(text, steps))) > 1


async def likely_pre_tokenizers(keys: Keys) -> list[str]:
    """The likeliest first, with one name for each way of cutting."""
    trained, names = await _trained(keys), dict[tuple[splitting.Step, ...], list[str]]()
    for name, pre in PRE_TOKENIZERS.items():
        if pre.spelling == "bytes" and name != "default" and not pre.normalize:
            names.setdefault(tuple(pre.steps), []).append(name)
    scores = {}
    for steps in names if trained else ():
        if (strays := sum(_cuts(text, steps) for text in trained)) <= _STRAYS * len(trained):
            scores[steps] = sum(_cuts(text, steps) for text in _PROBES) - 2 * strays
        await jobs.progress("Trying pre-tokenizers")
    best = sorted(scores, key=lambda steps: -scores[steps])[:_MOST]
    best = [steps for steps in best if scores[steps] >= scores[best[0]] - _NEAR]
    told = " ".join(str(keys.model.get(f"general.{key}")) for key in ("name", "basename", "architecture")).lower()
    return [next((name for name in names[steps] if name in told), names[steps][0]) for steps in best]
