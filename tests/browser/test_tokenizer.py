import json
import re
import shutil

import tokenizers
from playwright.sync_api import expect

from tests.support.command import serving
from tests.support.gguf_bytes import STR, write
from tests.support.synthetic_files import SPECIAL, VOCAB
from tests.support.texts import random_texts
from tests.support.tiny_models import items, tiny_bpe_llama
from tests.support.vocabularies import llama_tokenize, write_t5, write_trained

CHECKPOINT = "checkpoint"


def expect_ids(app, ids, title="Result"):
    chips = app.page.get_by_role("list", name=title, exact=True).locator("small")
    expect(chips).to_have_text(list(map(str, ids)))


def type_text(app, text):
    app.page.get_by_label("Text to tokenize").fill(text)


def reference_of(synthetic):
    return tokenizers.Tokenizer.from_file(str(synthetic / CHECKPOINT / "tokenizer.json"))


def test_typed_text_gives_the_ids_of_tokenizers_and_llama_cpp_and_ids_give_the_text(app, synthetic, has_llama_cpp):
    path, text = synthetic / "m-Q4_K_M.gguf", "<|im_start|>Hi  there, 2026 🦙\n<b>"
    reference = reference_of(synthetic)

    def ids_of(text, *flags):
        reference.encode_special_tokens = "--no-parse-special" in flags
        ids = reference.encode(text).ids
        assert not has_llama_cpp or llama_tokenize(path, text, *flags) == ids
        return ids

    app.go("view=tokenizer")
    app.open(path)
    type_text(app, text)
    expect_ids(app, ids_of(text))
    app.page.get_by_label("Parse special tokens").uncheck()
    expect_ids(app, ids_of(text, "--no-parse-special"))
    app.page.get_by_label("Read escapes").check()
    type_text(app, r"a\r\n\\n\"")
    expect_ids(app, ids_of('a\r\n\\n"'))

    long = " ".join(map(str, range(400)))
    ids = ids_of(long)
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
    app.expect_text(f"{len(ids_of('word ' * 30000)):,} tokens")

    app.button("Ids to text").click()
    app.page.get_by_label("Token ids").fill(str(ids_of(text)))
    decoded = app.page.get_by_role("region", name="Text", exact=True)
    expect(decoded).to_have_js_property("textContent", text)
    app.page.get_by_label("Token ids").fill(f"1 {VOCAB}")
    app.expect_error(f"There is no token {VOCAB}")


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


def test_the_vocabulary_is_searched_and_a_token_leads_to_its_embedding_row(app, synthetic):
    description = json.loads((synthetic / CHECKPOINT / "tokenizer.json").read_text())["model"]
    ids, rows = description["vocab"], app.page.get_by_role("listbox").get_by_role("option")
    app.open(synthetic / "m-Q4_K_M.gguf").go("view=tokenizer&token=2")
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
    app.go("view=tokenizer&token=4000")
    expect(app.page.get_by_role("option", name=re.compile("^4000"), selected=True)).to_be_in_viewport()
    app.page.get_by_label("Type", exact=True).select_option("control")
    expect(rows).to_have_count(len(SPECIAL))
    app.page.get_by_label("Type", exact=True).select_option("")

    app.button(re.compile("^Merges")).click()
    app.page.get_by_label("Find merges").fill(" the")
    rank = list(map("".join, description["merges"])).index("Ġthe")
    expect(rows.first.locator("span")).to_have_text([str(rank), *description["merges"][rank], "Ġthe"])

    app.button("Tokens").click()
    find("text", " world")
    rows.filter(has_text="␣world").first.click()
    app.expect_text(f"Token {ids['Ġworld']}")
    app.until("view-complete", app.button("Embedding row").click)
    app.expect_text(f"[{ids['Ġworld']}, 0] pinned")


def test_a_checkpoint_and_its_gguf_stand_side_by_side_with_the_first_difference(
    app, synthetic, has_llama_cpp, tmp_path
):
    reference = reference_of(synthetic)
    app.open(synthetic / CHECKPOINT / "model.safetensors").go("view=tokenizer")
    app.expect_error("tokenizer.json")
    app.drop(synthetic / CHECKPOINT / "tokenizer.json")
    type_text(app, "It's a  test")
    expect_ids(app, reference.encode("It's a  test").ids)

    # The usual fault: a converter names the wrong pre-tokenizer.
    wrong = tmp_path / "wrong.gguf"
    shutil.copy(synthetic / "m-Q4_K_M.gguf", wrong)
    with wrong.open("r+b") as file:
        file.seek(file.read(4096).index(b"smollm"))
        file.write(b"falcon")
    app.open(wrong).go("view=tokenizer")
    type_text(app, "Same for both")
    app.expect_text("Both give the same ids.")
    text = "Same for both, it's not"
    theirs = reference.encode(text).ids
    cut = tokenizers.pre_tokenizers  # Falcon's takes punctuation out first
    reference.pre_tokenizer = cut.Sequence([cut.Punctuation("contiguous"), cut.ByteLevel(add_prefix_space=False)])
    ours = reference.encode(text).ids
    assert not has_llama_cpp or llama_tokenize(wrong, text) == ours
    at = next(i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b)
    type_text(app, text)
    app.expect_text(f"The first difference is at token {at + 1}.")
    expect(app.page.locator(".chip[aria-current] small")).to_have_text([str(ours[at]), str(theirs[at])])


def test_serve_shares_the_tokenizer_files_and_an_unknown_pre_tokenizer_is_a_guess(new_app, site, synthetic, tmp_path):
    metadata, _ = tiny_bpe_llama()
    items(metadata, "tokenizer.ggml.tokens")[-2] = "<img src=x onerror=fail()>"
    write(tmp_path / "m.gguf", metadata | {"tokenizer.ggml.pre": (STR, "<i>new</i>")})
    with serving(synthetic / CHECKPOINT / "model.safetensors", tmp_path / "m.gguf") as url:
        app = new_app()
        app.page.goto(f"{url}&view=tokenizer")
        text = "a <img src=x onerror=fail()>"
        type_text(app, text)
        reference = reference_of(synthetic)
        expect_ids(app, reference.encode(text).ids, "model.safetensors")
        expect(app.page.get_by_role("region", name="m.gguf")).to_contain_text(re.compile("a guess.*<img␣src"))
        app.button("m.gguf").click()
        app.expect_text('We do not know the pre-tokenizer "<i>new</i>"')
