"""Every limit on input. docs/formats.md lists them."""

from dataclasses import dataclass

from ggufscope.errors import LimitError


@dataclass(frozen=True)
class Limit:
    most: int
    wording: str

    def check(self, amount: int, subject: str) -> None:
        """Refuse an amount past the limit. `subject` is what claims it, such as a file's name."""
        if amount > self.most:
            raise LimitError(f"{subject} is past the limit of {self.wording}: it needs {amount:,}.")

    def check_start(self, amount: int, subject: str) -> None:
        """The same for a stream, of which only the start has been read."""
        if amount > self.most:
            raise LimitError(f"{subject} is past the limit of {self.wording}.")


HEADER_BYTES = Limit(256 * 2**20, "256 MiB for a header or index")
TENSORS = Limit(2_000_000, "2,000,000 tensors")
METADATA_VALUES = Limit(1_000_000, "1,000,000 metadata keys and nested arrays")
NESTING = Limit(32, "32 levels of nesting")
DIMENSIONS = Limit(32, "32 dimensions for a tensor")
NAME_BYTES = Limit(65_535, "65,535 bytes for a GGUF key or tensor name")
ALIGNMENT = Limit(65_536, "65,536 bytes for an alignment that an edit sets")
WILDCARDS = Limit(4, "4 * in a name to edit")
SHARDS = Limit(10_000, "10,000 shards")
FOLDER_FILES = Limit(100_000, "100,000 files in a folder or repo")
OLLAMA_BYTES = Limit(10_000_000, "10 MB (10,000,000 bytes) for an Ollama manifest, template or settings")
OLLAMA_LAYERS = Limit(10_000, "10,000 layers in an Ollama manifest")
TOKENIZER_BYTES = Limit(256 * 2**20, "256 MiB for a tokenizer file")
TOKEN_ID = Limit(10_000_000, "10,000,000 for a token id in a tokenizer file")
TEXT_BYTES = Limit(10_000_000, "10 MB (10,000,000 bytes) of text to tokenize")
REWRITTEN_TEXT = Limit(50_000_000, "50,000,000 characters for a text that a tokenizer has rewritten")
PRE_TOKENIZERS = Limit(32, "32 pre-tokenizers")
CHAT_INPUT_BYTES = Limit(10_000_000, "10 MB (10,000,000 bytes) for a chat template, a conversation or a key's value")
TEMPLATE_SECONDS = Limit(5, "5 seconds")
TEMPLATE_OUTPUT_BYTES = Limit(10_000_000, "10 MB of output")
TEMPLATE_MEMORY = Limit(512 * 2**20, "512 MiB of memory")
EXPORT_WEIGHTS = Limit(2**23, "8,388,608 weights for an export from the page (zoom in, or use ggufscope values --out)")
CSV_WEIGHTS = Limit(2**20, "1,048,576 weights for CSV (zoom in, or export .npy)")
TRACE_TOKENS = Limit(16_384, "16,384 tokens for a trace")
SAVED_STEPS = Limit(4 * 2**30, "4 GiB for the saved steps (choose some with --steps, or shorten the prompt)")
DUMP_BYTES = Limit(4 * 2**30 + 2**24, "4 GiB for a dump of activations")
DUMP_ARRAYS = Limit(100_000, "100,000 arrays in a dump")
LOG_BYTES = Limit(64 * 2**20, "64 MiB for a log of activations")
HELD_VALUES = Limit(2**24, "16,777,216 values in one entry of an imatrix, or in a control vector")
