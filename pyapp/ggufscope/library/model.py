"""What `ggufscope.open` returns. Keyword arguments are the options of the command of the same name."""

from __future__ import annotations

import json
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, TypeAlias, TypedDict, Unpack, get_args, overload

from ggufscope import notes
from ggufscope.api import values
from ggufscope.errors import Error
from ggufscope.library.blocking import wait
from ggufscope.library.lists import ContainerFindings, Findings, StatsList
from ggufscope.model import Modelfile, Tensor, Value
from ggufscope.native.opening import open_on
from ggufscope.quants.block import Array
from ggufscope.sources.native import NativeHost
from ggufscope.text import to_text

if TYPE_CHECKING:
    from ggufscope.api.chat import Chat
    from ggufscope.api.edit import EditedModel
    from ggufscope.api.explain import Explanation
    from ggufscope.api.fit import Fit, PlacedFit
    from ggufscope.api.host import Hosted
    from ggufscope.api.stats import TensorStats
    from ggufscope.api.tokens import Tokens
    from ggufscope.arch.summary import Summary
    from ggufscope.library.plot import Plot
    from ggufscope.reports.formats import Format
    from ggufscope.reports.trace import ComparedTrace, Trace

Size = str | float  # as on the command line: "24G", and a bare number means GiB
Prompt: TypeAlias = "str | bytes | Tokens | Iterable[SupportsIndex] | None"
Other: TypeAlias = "ModelOrName | Mapping[str, Any]"


class TraceOptions(TypedDict, total=False):
    ids: Tokens | Iterable[SupportsIndex] | None
    steps: str | None
    apply: ModelOrName | Iterable[ModelOrName]
    ctx: int | None
    budget: Size | None
    into: dict[str, Array] | None


class _Metadata(Mapping[str, Any]):
    """Makes each plain value when it is first asked for, since a vocabulary is large."""

    def __init__(self, values: dict[str, Value]) -> None:
        self._values = values
        self._plain: dict[str, Any] = {}

    def __getitem__(self, key: str) -> Any:
        if key not in self._plain:
            self._plain[key] = self._values[key].plain()
        return self._plain[key]

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<metadata {list(self._values)}>"


class OpenModel:
    """A model's header, and its weights on request."""

    format: str
    """`gguf`, `safetensors`, `npy` or `imatrix`."""
    metadata: Mapping[str, Any]
    """Plain Python values; arrays are lists."""
    tensors: Mapping[str, Tensor]
    """As the files list them."""
    weights: Mapping[str, Tensor]
    """The same, with a `PackedTensor` in place of the tensors that hold one matrix together."""
    files: Mapping[str, Mapping[str, Any] | None]
    """Each file's own metadata, or None for a missing shard."""

    def __init__(self, model: str | os.PathLike[str], token: str | None) -> None:
        self._host, self._token, self._closed = NativeHost(token), token, False
        self._kept: Hosted | None = None
        try:
            self._model = wait(open_on(self._host, model))
        except BaseException:
            wait(self._host.close())
            raise
        self.format = self._model.format
        self.metadata = _Metadata(self._model.metadata)
        self.tensors = MappingProxyType(self._model.tensors)
        self.weights = MappingProxyType(self._model.unpacked.tensors)
        self.files = MappingProxyType(
            {name: _Metadata(part.metadata) if part else None for name, part in self._model.files.items()}
        )

    @property
    def findings(self) -> ContainerFindings:
        """Only the container's faults, such as a cut file. It is empty for many broken models: use `check()`."""
        return ContainerFindings(self._model.findings)

    @cached_property
    def summary(self) -> Summary:
        """The architecture and its main sizes."""
        from ggufscope.arch.summary import summarise

        return summarise(self._model)

    @property
    def ollama(self) -> Modelfile | None:
        """For a model of Ollama's store: its template, stops, parameters, projector and adapter."""
        return self._model.ollama

    def values(
        self, tensor: str, rows: values.Choice = None, cols: values.Choice = None, *, stored: bool = False
    ) -> Array:
        """Decode a tensor, or some rows and columns of it. Leading axes count as rows.

        Each choice is a slice, a list of indices, a mask, or one index, which takes its axis away.
        A packed or scaled matrix gives its real weights, and with `stored` the numbers in the file.
        """
        self._require_open()
        return wait(values.values(self._model, tensor, rows, cols, stored=stored))

    def check(
        self,
        deep: bool = False,
        base: ModelOrName | None = None,
        *,
        tensors: str | None = None,
        budget: Size | None = None,
        full: bool = False,
        source: str | None = None,
    ) -> Findings:
        """What is wrong, the worst first. The list's `headline` and `complete` say what was not examined.

        The weights are read only with `deep`, which each later option implies. `base` is the model that a projector,
        adapter, control vector or imatrix is for. A read that fails raises `Error`.
        """
        from ggufscope.api.check import Checker, scan_options
        from ggufscope.api.check_all import together

        if self.ollama and self.ollama.companions:
            from ggufscope.library.checking import check

            return check(
                self, deep=deep, base=base, tensors=tensors, budget=budget, full=full, source=source, token=self._token
            )
        options = scan_options(deep=deep, pattern=tensors, budget=size_option(budget), full=full, source=source)
        with opened(self if base is None else base, self._token) as other:
            outcome = wait(
                Checker(None if base is None else other.model, options, self._host.client).check(self._hosted)
            )
        if outcome.failure:
            raise outcome.failure
        return Findings(together([outcome.check]))

    @overload
    def stats(self, name: str, *, stored: bool = False) -> TensorStats: ...
    @overload
    def stats(self, *, tensors: str | None = None, stored: bool = False) -> StatsList: ...
    def stats(
        self, name: str | None = None, *, tensors: str | None = None, stored: bool = False
    ) -> TensorStats | StatsList:
        """Exact statistics of a tensor or an imatrix entry; without a name, a list of all that match `tensors`.

        One that cannot be read raises `Error` if it is named, and in a list has its `error` set.
        """
        from ggufscope.api import stats

        if name is not None:
            if tensors is not None:
                raise Error("Give a name or tensors, not both.")
            return wait(stats.measure(self._hosted, name, stored=stored))[0]
        found = StatsList(wait(stats.stats(self._hosted, tensors, stored=stored)))
        if not found.complete:
            notes.tell(f"The statistics are not complete. {found.not_read[0]}")
        return found

    def plot(self, name: str) -> Plot:
        """A tensor's picture, histogram and statistics, from every weight. A notebook draws it."""
        from ggufscope.library.plot import plot

        return wait(plot(self._hosted, name))

    def explain(
        self, name: str, index: SupportsIndex | Iterable[SupportsIndex], *, stored: bool = False
    ) -> Explanation:
        """How one weight is stored. Give one index for each axis, or a row and a column."""
        from ggufscope.api import explain

        self._require_open()
        tensor, numbers = values.tensor_of(self._model, name, stored=stored), _whole_numbers(index, "An index")
        return explain.explanation_of(tensor, wait(explain.anatomy(self._model, tensor, numbers)))

    def tokenize(self, text: str | bytes, *, add_special: bool = True, parse_special: bool = True) -> Tokens:
        """As llama.cpp does for a GGUF, and by tokenizer.json for a checkpoint.

        `add_special` adds tokens such as BOS. Without `parse_special`, control tokens are read as ordinary text.
        """
        from ggufscope.api.tokens import tokenize

        if not isinstance(text, str | bytes):
            raise Error(f"tokenize takes one str or bytes, not a {type(text).__name__}.")
        text = to_text(text) if isinstance(text, bytes) else text
        return wait(tokenize(self._with_caveats_told(), text, add_special=add_special, parse_special=parse_special))

    def detokenize(self, ids: Tokens | SupportsIndex | Iterable[SupportsIndex]) -> str:
        """The text of these tokens, special ones included. A byte that is no whole character reads `\\xe4`."""
        from ggufscope.api.tokens import Tokens, detokenize

        numbers = ids.ids if isinstance(ids, Tokens) else _whole_numbers(ids, "A list of ids")
        return wait(detokenize(self._with_caveats_told(), numbers))

    def chat(
        self,
        messages: Sequence[Mapping[str, Any]] | Mapping[str, Any],
        *,
        template: str | None = None,
        variant: str | None = None,
        **variables: Any,
    ) -> Chat:
        """Render messages, or the body of an OpenAI request, with the chat template, and tokenize the result.

        `template` is Jinja source to use instead, and `variant` the name of one of the model's. Further keywords,
        such as `tools` and `add_generation_prompt`, are keys of the conversation.
        """
        from ggufscope.api.chat import chat
        from ggufscope.tokenizer.chat.conversation import parse_conversation

        body = dict(messages) if isinstance(messages, Mapping) else {"messages": messages}
        try:
            data = json.dumps(body | variables).encode()
        except (TypeError, ValueError, RecursionError) as error:
            raise Error(f"The conversation must be made of what JSON holds. {error}.") from None
        return wait(chat(self._with_caveats_told(), parse_conversation(data, "The conversation"), template, variant))

    @overload
    def fit(self, ctx: int | None = None, *, cache_type: str = "f16") -> Fit: ...
    @overload
    def fit(
        self, ctx: int | None = None, *, cache_type: str = "f16", vram: Size, ram: Size | None = None
    ) -> PlacedFit: ...
    @overload
    def fit(self, ctx: int | None = None, *, cache_type: str = "f16", ram: Size) -> PlacedFit: ...
    def fit(
        self, ctx: int | None = None, *, cache_type: str = "f16", vram: Size | None = None, ram: Size | None = None
    ) -> Fit:
        """The memory that llama.cpp needs for `ctx` tokens. With `vram` or `ram`, as "24G", also what to offload."""
        from ggufscope.api import fit
        from ggufscope.memory.cache import cache_type_of
        from ggufscope.memory.offload import machine_of, parse_size

        if not isinstance(ctx, SupportsIndex | None):
            raise Error(f"ctx must be a whole number of tokens, not {ctx!r}.")
        machine = machine_of(parse_size(size_option(vram) or "", "vram"), parse_size(size_option(ram) or "", "ram"))
        context = None if ctx is None else operator.index(ctx)
        return wait(fit.fit(self._hosted, context, cache_type_of(cache_type), machine))

    @overload
    def trace(self, text: Prompt = None, against: None = None, **options: Unpack[TraceOptions]) -> Trace: ...
    @overload
    def trace(self, text: Prompt, against: Other, **options: Unpack[TraceOptions]) -> ComparedTrace: ...
    @overload
    def trace(self, *, against: Other, **options: Unpack[TraceOptions]) -> ComparedTrace: ...
    def trace(
        self,
        text: Prompt = None,
        against: Other | None = None,
        *,
        ids: Tokens | Iterable[SupportsIndex] | None = None,
        steps: str | None = None,
        apply: ModelOrName | Iterable[ModelOrName] = (),
        ctx: int | None = None,
        budget: Size | None = None,
        into: dict[str, Array] | None = None,
    ) -> Trace:
        """Run the model on a prompt, which is text or token ids, and measure each step.

        `against` is a model, the path of a dump, or a dict of arrays. `apply` takes LoRAs and control vectors.
        The dict `into` gets the values of the steps that match `steps`, and the logits.
        """
        from ggufscope.api.budget import Budget
        from ggufscope.library.tracing import trace

        if text is not None and ids is not None:
            raise Error("Give the prompt as text or as ids, not both.")
        given = text if ids is None else ids
        prompt: Any = to_text(given) if isinstance(given, bytes) else getattr(given, "ids", given)
        if not (prompt is None or (isinstance(prompt, str) and ids is None)):
            is_batch_of_one = getattr(prompt, "shape", ())[:-1] == (1,)
            prompt = _whole_numbers(next(iter(prompt)) if is_batch_of_one else prompt, "A list of ids")
        add_ons = [apply] if isinstance(apply, str | os.PathLike | OpenModel) else list(apply)
        context = None if ctx is None else _whole_numbers(ctx, "ctx")[0]
        return trace(self, prompt, against, steps, add_ons, context, Budget.of(size_option(budget)), into)

    def report(self, format: Format = "text", *, full: bool = False) -> str:
        """All that the header says, as `text`, `md`, `html`, `xml` or `json`. `full` keeps long arrays whole."""
        from ggufscope.api.report import report
        from ggufscope.reports.formats import Format

        if not (form := next((each for each in get_args(Format) if each == str(format).lower()), None)):
            raise Error(f"The format is {format!r}, which is none of {', '.join(get_args(Format))}.")
        return wait(report(self._hosted, form, full=full))

    def save(
        self,
        out: str | os.PathLike[str],
        set: Mapping[str, Any] | None = None,
        remove: str | Iterable[str] = (),
        *,
        rename_tensors: Mapping[str, str] | None = None,
        remove_tensors: str | Iterable[str] = (),
        source: ModelOrName | None = None,
        take: str | Iterable[str] = (),
        fix: bool = False,
        dry_run: bool = False,
    ) -> EditedModel:
        """Write a copy of a GGUF with these changes, as `edit` does. `out` must not exist; this model stays as it is.

        A key of `set` may be "KEY:TYPE" or "KEY[INDEX]". `take` names what to copy from `source`. The result has
        the `changes`, the copy's `findings`, and as `added_errors` those errors that this model lacks.
        """
        from ggufscope.library.saving import save

        self._require_open()
        with nullcontext() if source is None else opened(source, self._token) as other:
            changes = set or {}, remove, rename_tensors or {}, remove_tensors
            return save(self._model, out, *changes, other.model if other else None, take, fix=fix, dry_run=dry_run)

    def close(self) -> None:
        """Release connections and cached bytes. The header's mappings stay readable."""
        self._closed, self._kept = True, None
        wait(self._host.close())
        for source in self._model.sources:
            source.close()

    @property
    def _hosted(self) -> Hosted:
        from ggufscope.native.host import hosted

        self._require_open()
        self._kept = self._kept or hosted(self._model)
        return self._kept

    def _require_open(self) -> None:
        if self._closed:
            raise Error(f"{self._model.name} has been closed.")

    def _with_caveats_told(self) -> Hosted:
        """Once for each model, log what the commands print on standard error."""
        hosted = self._hosted

        async def tell() -> None:
            for sentence in (await hosted.tokenizer()).caveats:
                notes.tell(f"This is a guess. {sentence}")

        wait(hosted.host.once("caveats told", tell))
        return hosted

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<ggufscope model {self._model.name!r}, {len(self.tensors):,} tensors. {self.findings.headline}>"

    def _repr_html_(self) -> str:
        from ggufscope.library import notebook

        return notebook.of_model(self._model, self.findings)


ModelOrName = OpenModel | str | os.PathLike[str]


@contextmanager
def opened(model: ModelOrName, token: str | None) -> Iterator[Hosted]:
    """One that is already open stays so."""
    if isinstance(model, OpenModel):
        yield model._hosted
    else:
        with OpenModel(model, token) as own:
            yield own._hosted


def size_option(size: Size | None) -> str | None:
    return None if size is None else str(size)


def _whole_numbers(given: Any, subject: str) -> list[int]:
    try:
        is_one = not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0
        return list(map(operator.index, [given] if is_one else given))
    except TypeError:
        raise Error(f"{subject} must hold only whole numbers.") from None
