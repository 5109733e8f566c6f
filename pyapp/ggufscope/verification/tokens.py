"""What the comparison of two tokenizers means for a conversion or a quant."""

from dataclasses import dataclass, field

from ggufscope.compare.changes import TokenChanges
from ggufscope.compare.metadata import KeyChange, changes_between
from ggufscope.model import Finding, Model, Severity, Value
from ggufscope.text import quoted, some

NAMES = ("the model", "the source")


@dataclass
class TokenVerdict:
    findings: list[Finding] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _keys(model: Model) -> dict[str, Value]:
    return {key: value for key, value in model.metadata.items() if key.startswith("tokenizer.")}


def have_one_tokenizer(a: Model, b: Model) -> bool:
    """So that one comparison with the source serves both."""
    are_whole = a.format == b.format == "gguf" and a.has_metadata and b.has_metadata
    is_alike = all(a.get(key) == b.get(key) for key in ("general.architecture", "general.type"))
    return are_whole and is_alike and not changes_between(_keys(a), _keys(b))


def _example(found: TokenChanges, *, of_template: bool) -> str:
    if of_template:
        lines = next((text.lines for text in found.texts if text.title.endswith("as rendered")), [])
        own, other = (next((quoted(line[1:]) for line in lines if line[0] == sign), None) for sign in "-+")
        return f" The model has {own or 'nothing'} where the source has {other or 'nothing'}." * bool(lines)
    change = next((each for each in found.changes if not each.what.startswith("ids of")), None)
    if not change:
        return ""
    return f" For one, {change.what} is {change.a or 'absent'} in the model and {change.b or 'absent'} in the source."


def judge_tokens(found: TokenChanges, model: Model, source: Model) -> TokenVerdict:
    """`found` has the model as A. Only other ids and other rendered text are faults."""
    gaps = [gap for gap in found.gaps if gap != found.agrees_as_assumed]
    verdict = TokenVerdict(gaps=gaps, notes=[note for note in found.notes if note not in found.losses])
    if found.agrees_as_assumed:
        verdict.notes.append("The source has no tokenizer.json. Its older vocabulary files give the same ids.")
    for of_template in (False, True):
        said = [each[0].upper() + each[1:] for each in found.sentences if ("chat template" in each) == of_template]
        if said:
            severity: Severity = "warning" if set(said) <= set(found.harmless) else "error"
            text = " ".join(said) + _example(found, of_template=of_template)
            verdict.findings.append(Finding(severity, "template-differs" if of_template else "tokenizer-differs", text))
    verdict.findings += (Finding("warning", "tokenizer-loss", loss) for loss in found.losses)
    if not any(each.severity == "error" for each in verdict.findings):
        changed = found.keys + (changes_between(_keys(model), _keys(source)) if source.format == "gguf" else [])
        _add_keys(verdict, [each for each in changed if "chat_template" not in each.key], found.is_guess)
    return verdict


def _add_keys(verdict: TokenVerdict, changed: list[KeyChange], is_guess: bool) -> None:
    """Those that no probe text has shown to matter."""
    names = [each.key for each in changed]
    stops = (each.key for each in changed if each.key == "generation_config.eos_token_id" and each.a and each.b)
    if key := next((each.key for each in changed if each.config_key), None) or next(stops, None):
        message = f"{key} does not end a reply where the source does."
        verdict.findings.append(Finding("error", "tokenizer-differs", message, key=key))
    elif names and is_guess:
        verdict.gaps.append(f"The tokenizers differ in {some(names)}, and how they tokenize could not be tried.")
    elif names:
        message = f"The settings differ in {some(names)}, which changed no ids in the texts that were tried."
        verdict.findings.append(Finding("warning", "tokenizer-differs", message, key=names[0]))
