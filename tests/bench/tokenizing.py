"""The Tokenizer view with 262,144 tokens and 515,000 merges, and how tokenizing grows with the text."""

import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import ggufscope
from tests.support import vocabularies
from tests.support.texts import random_texts

# From an edit of a box to the change that it brings about in another element, timed in the page.
EDIT = """([box, text, watched]) => new Promise((done, fail) => {
  setTimeout(() => fail(new Error(`Nothing changed for ${text.slice(-40)}`)), 30_000);
  const start = performance.now(), seen = () => document.querySelector(watched)?.textContent, before = seen();
  new MutationObserver((_, observer) => {
    if (seen() === before) return;
    observer.disconnect();
    done(performance.now() - start);
  }).observe(document.body, {subtree: true, childList: true, characterData: true});
  box.value = text;
  box.dispatchEvent(new InputEvent("input", {bubbles: true}));
})"""
SIZE = 20_000  # characters, and ten times that


def write_large(real, path):
    """The large file's vocabulary, whose made-up merges never apply, with SmolLM2's real ones put first."""
    with ggufscope.open(real / "large-sparse.gguf") as large, ggufscope.open(real / "smol-Q8_0.gguf") as small:
        tokens, made_up = large.metadata["tokenizer.ggml.tokens"], large.metadata["tokenizer.ggml.merges"]
        merges = (small.metadata["tokenizer.ggml.merges"] + made_up)[: len(made_up)]
    return vocabularies.write_vocabulary(path, "gpt2", tokens, [1] * len(tokens), merges=merges, pre="smollm")


def in_the_page(app, large):
    def edit(label, texts, watched):
        box = app.page.get_by_label(label, exact=True).element_handle()
        return [app.page.evaluate(EDIT, [box, text, watched]) for text in texts]

    app.open(large)
    start = time.perf_counter()
    app.page.get_by_role("tab", name="Tokenizer").click()
    app.page.locator(".chip").first.wait_for()
    load = 1000 * (time.perf_counter() - start)
    sentence = "Quantized weights keep their scales in blocks. " * 22
    typing = edit("Text to tokenize", [sentence[: 980 + typed] for typed in range(30)], ".chips")
    word = "".join(random.Random(0).choices("etaoinshr", k=10 * SIZE))
    short, long = edit("Text to tokenize", [word[-SIZE:], word], ".chips")
    app.button("Vocabulary").click()
    app.page.locator(".rows .mono").first.wait_for()
    index, *search = edit("Find tokens", ["z", *itertools.accumulate("ther"), *itertools.accumulate(" inte")], ".rows")
    return {
        "Tokenizer: load to the first tokens, ms": load,
        "Tokenizer: first search, which builds the index, ms": index,
        "Tokenizer: a keystroke in a search, ms": median(search),
        "Tokenizer: the slowest of those, ms": max(search),
        "Tokenizer: a keystroke in 1,000 characters of text, ms": median(typing),
        "Tokenizer: the slowest of those keystrokes, ms": max(typing),
        "Tokenizer: ten times one word, in the page": long / short,
        "Tokenizer: engine memory, MiB": app.status_bytes("Engine memory") / 2**20,
    }


def growth(paths):
    """The time for ten times the text, at its worst over the tokenizers."""
    texts = {
        "mixed text": "".join(random_texts(5, 4000)),
        "one word": "".join(random.Random(1).choices("etaoinshr", k=10 * SIZE)),
        "one run of spaces": " " * (10 * SIZE - 1) + "x",
        "one number": "".join(random.Random(2).choices("0123456789", k=10 * SIZE)),
    }
    ratios = {name: [] for name in texts}
    for path in paths:
        tokenizer = vocabularies.load(path)
        vocabularies.encode(tokenizer, "warm up")
        for name, text in texts.items():
            seconds = []
            for size in (SIZE, 10 * SIZE):
                start = time.process_time()
                vocabularies.encode(tokenizer, text[-size:])
                seconds.append(time.process_time() - start)
            ratios[name].append(seconds[1] / seconds[0])
    return {f"Tokenizer: ten times {name}, natively": max(found) for name, found in ratios.items()}


def figures(new_app, real, folder):
    large = write_large(real, folder / "large.gguf")
    with new_app() as app:
        found = in_the_page(app, large)
    paths = [
        large,
        real / "SmolLM2-135M-Instruct",
        vocabularies.write_trained(folder / "sentencepiece.gguf", "llama"),
        vocabularies.write_t5(folder / "t5.gguf"),
        vocabularies.write_bert(folder / "bert.gguf"),
    ]
    with ThreadPoolExecutor() as apart:  # from Playwright's event loop
        return found | apart.submit(growth, paths).result()
