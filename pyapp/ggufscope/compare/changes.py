"""What the comparison of two tokenizers finds."""

from dataclasses import dataclass, field

from ggufscope.compare.metadata import KeyChange

LISTED = 100  # of each kind of change


@dataclass(frozen=True)
class Change:
    """One row of a table of differences. A side that lacks the item has None."""

    what: str
    a: str | None
    b: str | None


@dataclass(frozen=True)
class TextChange:
    title: str
    lines: list[str]  # each starts with - for A's, + for B's, or a space


@dataclass
class TokenChanges:
    names: tuple[str, str] = ("A", "B")  # of the two models, within a sentence
    sentences: list[str] = field(default_factory=list)  # one for each kind of difference
    changes: list[Change] = field(default_factory=list)
    texts: list[TextChange] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # no differences
    keys: list[KeyChange] = field(default_factory=list)  # of the settings beside a checkpoint
    gaps: list[str] = field(default_factory=list)  # one sentence for each thing that could not be compared
    harmless: list[str] = field(default_factory=list)  # those of the sentences that change no ids or rendered text
    losses: list[str] = field(default_factory=list)  # those of the notes that say what every conversion loses
    pre_tokenizers: list[str] = field(default_factory=list)  # with which a GGUF would cut words as its checkpoint does
    is_guess: bool = False  # part of a tokenizer is unknown, so no texts were tried
    agrees_as_assumed: str | None = None  # the gap for a lacking tokenizer.json, if the usual rules give the same ids

    def add_loss(self, sentence: str) -> None:
        self.notes.append(sentence)
        self.losses.append(sentence)

    def add_harmless(self, sentence: str) -> None:
        self.sentences.append(sentence)
        self.harmless.append(sentence)
