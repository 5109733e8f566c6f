"""Post-processors: the tokens that go before and after a text."""

from collections.abc import Callable

from ggufscope.tokenizer.checkpoint import steps
from ggufscope.tokenizer.checkpoint.fields import Fields
from ggufscope.tokenizer.checkpoint.steps import UnsupportedError

Frame = tuple[list[int], list[int]]


def _template(step: Fields) -> Frame:
    sides: list[list[int]] = [[]]
    for piece in step.children("single"):
        if piece.has("Sequence"):
            sides.append([])
        else:
            sides[-1] += step.child("special_tokens").child(piece.child("SpecialToken").get("id", str)).ids("ids")
    if len(sides) != 2:
        raise UnsupportedError("its template does not hold the text exactly once")
    return sides[0], sides[1]


def _cls_and_sep(step: Fields) -> Frame:
    def token(key: str) -> list[int]:
        match step.values.get(key):
            case [str(), int(number)]:
                return [number]
        raise step.fault(key, "a token and its id", step.values.get(key))

    return token("cls"), token("sep")


_TYPES: dict[str, Callable[[Fields], Frame]] = {
    "BertProcessing": _cls_and_sep,
    "ByteLevel": lambda _: ([], []),  # it changes only offsets
    "RobertaProcessing": _cls_and_sep,
    "TemplateProcessing": _template,
}


def frames(description: Fields, size: int, caveats: list[str]) -> list[Frame]:
    """Innermost first. `size` is that of the vocabulary."""

    def checked(step: Fields) -> Frame:
        before, after = _TYPES[steps.type_of(step)](step)
        if outside := [token for token in before + after if not 0 <= token < size]:
            raise UnsupportedError(f"{outside[0]} is no id in the vocabulary")
        return before, after

    return steps.build(description, "post_processor", dict.fromkeys(_TYPES, checked), caveats)
