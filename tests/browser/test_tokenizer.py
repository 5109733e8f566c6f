import json
import re
import shutil

import tokenizers
from playwright.sync_api import expect

from tests.support.command import serving
from tests.support.gguf_bytes import STR, write
from tests.support.texts import random_texts
from tests.support.tiny_models import items, tiny_bpe_llama
from tests.support.vocabularies import llama_tokenize, write_t5, write_trained

CHECKPOINT = "SmolLM2-135M-Instruct"


def expect_ids(app, ids, title="Result"):
    chips = app.page.get_by_role("list", name=title, exact=True).locator("small")
    expect(chips).to_have_text(list(map(str, ids)))


def type_text(app, text):
    app.page.get_by_label("Text to tokenize").fill(text)


def test_typed_text_gives_the_ids_of_llama_cpp_and_ids_give_the_text(new_app, real):
    path, text = real / "smol-Q4_K_M.gguf", "<|im_start|>Hi  there, 2026 🦙\n<b>"
    app = new_app(permissions=["clipboard-read", "clipboard-write"]).visit("#view=tokenizer").open(path)
    type_text(app, text)
    expect_ids(app, llama_tokenize(path, text))
    app.page.get_by_label("Parse special tokens").uncheck()
    expect_ids(app, llama_tokenize(path, text, "--no-parse-special"))
    app.page.get_by_label("Read escapes").check()
    type_text(app, r"a\r\n\\n\"")
    expect_ids(app, llama_tokenize(path, 'a\r\n\\n"'))

    long = " ".join(map(str, range(400)))
    ids = llama_tokenize(path, long)
    type_text(app, long)
    expect_ids(app, ids[:500])
    app.button("Last tokens").click()
    expect_ids(app, ids[len(ids) // 500 * 500 :])
    app.button("Copy ids").click()
    app.button("Copied").wait_for()
    assert json.loads(app.page.evaluate("navigator.clipboard.readText()")) == ids
    type_text(app, f"{long} and more")
    expect_ids(app, ids[:500])

    app.page.evaluate("navigator.clipboard.writeText('word '.repeat(30000))")
    type_text(app, "")
    app.page.keyboard.press("Control+V")
    app.expect_text("All 150,000 characters are read")
    app.expect_text(f"{len(llama_tokenize(path, 'word ' * 30000)):,} tokens")

    app.button("Ids to text").click()
    app.page.get_by_label("Token ids").fill(str(llama_tokenize(path, text)))
    decoded = app.page.get_by_role("region", name="Text", exact=True)
    expect(decoded).to_have_js_property("textContent", text)
    app.page.get_by_label("Token ids").fill("1 49152")
    app.expect_error("There is no token 49152")


def test_the_page_agrees_with_llama_cpp_though_its_python_has_a_newer_unicode(app, llama_cpp, network, tmp_path):
    text = "".join(random_texts(7, 3)).replace("\r", "") + " a🫩b 🫨c \ua7cbx"
    paths = [
        write_trained(tmp_path / "bpe.gguf", "gpt2", pre="deepseek-v3"),
        write_trained(tmp_path / "spm.gguf", "llama"),
        write_t5(tmp_path / "t5.gguf", add_eos_token=False),
    ]
    for path in paths:
        app.open(path).go("view=tokenizer")
        type_text(app, text)
        expect_ids(app, llama_tokenize(path, text), "Result" if path == paths[0] else path.name)


def test_the_vocabulary_is_searched_and_a_token_leads_to_its_embedding_row(app, real):
    description = json.loads((real / CHECKPOINT / "tokenizer.json").read_text())["model"]
    ids, rows = description["vocab"], app.page.get_by_role("listbox").get_by_role("option")
    app.open(real / "smol-Q4_K_M.gguf").go("view=tokenizer&token=2")
    expect(app.page.get_by_role("region", name="Token", exact=True)).to_contain_text(re.compile("EOS.*ends generation"))

    def find(by, query):
        app.page.get_by_label("Find by").select_option(by)
        app.page.get_by_label("Find tokens").fill(query)

    find("pattern", r"^ \w+ness$")
    app.expect_text(f"{sum(bool(re.fullmatch('Ġ[a-zA-Z]+ness', token)) for token in ids)} found")
    find("pattern", "(.*)*" * 9 + "never")
    app.expect_text("takes too long")
    find("id", "10-12")
    expect(rows.locator("span:first-child")).to_have_text(["10", "11", "12"])
    find("hex", "c3 a9")
    expect(rows.first.locator("span")).to_contain_text([str(ids["Ã©"]), "Ã©", "é", "c3 a9", "normal"])
    find("text", r"\xce")
    expect(rows.first.locator("span")).to_contain_text([str(ids["Î"]), "Î", r"\xce", "ce"])
    find("text", str(ids["Ġworld"]))
    expect(rows.first).to_contain_text("Ġworld")
    app.go("view=tokenizer&token=40000")
    expect(app.page.get_by_role("option", name=re.compile("^40000"), selected=True)).to_be_in_viewport()
    app.page.get_by_label("Type", exact=True).select_option("control")
    expect(rows).to_have_count(17)
    app.page.get_by_label("Type", exact=True).select_option("")

    app.button(re.compile("^Merges")).click()
    app.page.get_by_label("Find merges").fill(" the")
    rank = [merge if isinstance(merge, str) else " ".join(merge) for merge in description["merges"]].index("Ġt he")
    expect(rows.first.locator("span")).to_have_text([str(rank), "Ġt", "he", "Ġthe"])

    app.button("Tokens").click()
    find("text", " world")
    rows.filter(has_text="␣world").first.click()
    app.expect_text(f"Token {ids['Ġworld']}")
    app.until("view-complete", app.button("Embedding row").click)
    app.expect_text(f"[{ids['Ġworld']}, 0] pinned")


def test_a_checkpoint_and_its_gguf_stand_side_by_side_with_the_first_difference(app, real, tmp_path):
    reference = tokenizers.Tokenizer.from_file(str(real / CHECKPOINT / "tokenizer.json"))
    app.open(real / CHECKPOINT / "model.safetensors").go("view=tokenizer")
    app.expect_error("tokenizer.json")
    app.drop(real / CHECKPOINT / "tokenizer.json")
    type_text(app, "It's a  test")
    expect_ids(app, reference.encode("It's a  test").ids)

    # The usual fault: a converter names the wrong pre-tokenizer.
    wrong = tmp_path / "wrong.gguf"
    shutil.copy(real / "smol-Q4_K_M.gguf", wrong)
    with wrong.open("r+b") as file:
        file.seek(file.read(4096).index(b"smollm"))
        file.write(b"falcon")
    app.open(wrong).go("view=tokenizer")
    type_text(app, "Same for both")
    app.expect_text("Both give the same ids.")
    text = "Same for both, it's not"
    ours, theirs = llama_tokenize(wrong, text), reference.encode(text).ids
    at = next(i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b)
    type_text(app, text)
    app.expect_text(f"The first difference is at token {at + 1}.")
    expect(app.page.locator(".chip[aria-current] small")).to_have_text([str(ours[at]), str(theirs[at])])


def test_serve_shares_the_tokenizer_files_and_an_unknown_pre_tokenizer_is_a_guess(new_app, site, real, tmp_path):
    metadata, _ = tiny_bpe_llama()
    items(metadata, "tokenizer.ggml.tokens")[-2] = "<img src=x onerror=fail()>"
    write(tmp_path / "m.gguf", metadata | {"tokenizer.ggml.pre": (STR, "<i>new</i>")})
    with serving(real / CHECKPOINT / "model.safetensors", tmp_path / "m.gguf") as url:
        app = new_app()
        app.page.goto(f"{url}&view=tokenizer")
        text = "a <img src=x onerror=fail()>"
        type_text(app, text)
        reference = tokenizers.Tokenizer.from_file(str(real / CHECKPOINT / "tokenizer.json"))
        expect_ids(app, reference.encode(text).ids, "model.safetensors")
        expect(app.page.get_by_role("region", name="m.gguf")).to_contain_text(re.compile("a guess.*<img␣src"))
        app.button("m.gguf").click()
        app.expect_text('We do not know the pre-tokenizer "<i>new</i>"')
