import pytest

import ggufscope
from ggufscope.sources.links import HubLink, parse

HUB = "https://huggingface.co"
MIRROR = "https://mirror.example/hf"


def file(path, revision="main", repo="o/r", kind="models"):
    return HubLink(repo, kind, revision, path, is_file=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("o/r", HubLink("o/r")),
        ("https://huggingface.co/o/r.git", HubLink("o/r")),
        ("gpt2", HubLink("gpt2")),
        ("o/r/sub/f.gguf", HubLink("o/r", path="sub/f.gguf")),
        ("hf://o/r@v1/f.gguf", HubLink("o/r", revision="v1", path="f.gguf")),
        ("hf://o/r@refs/pr/3/f.gguf", HubLink("o/r", revision="refs/pr/3", path="f.gguf")),
        ("hf://datasets/o/r@refs%2Fpr%2F3", HubLink("o/r", "datasets", "refs/pr/3")),
        ("huggingface.co/o/r/", HubLink("o/r")),
        (' "HTTPS://HF.co/o/r" \r\n', HubLink("o/r")),
        ("<https://www.huggingface.co/o/r?local-app=ollama#usage>", HubLink("o/r")),
        (f"{HUB}/o/r/discussions/4", HubLink("o/r")),
        (f"{HUB}/o/r/tree/main", HubLink("o/r")),
        (f"{HUB}/o/r/tree/dev/Q8_0", HubLink("o/r", revision="dev", path="Q8_0")),
        (f"{HUB}/o/r/blob/main/a%20b%23.gguf", file("a b#.gguf")),
        (f"{HUB}/o/r/resolve/main/f.gguf?download=true", file("f.gguf")),
        (f"{HUB}/o/r/raw/refs/pr/3/f.gguf", file("f.gguf", "refs/pr/3")),
        (f"{HUB}/o/r/blob/refs%2Fpr%2F3/d/f.gguf", file("d/f.gguf", "refs/pr/3")),
        (f"{HUB}/o/r?show_file_info=d%2Ff.gguf", file("d/f.gguf")),
        (f"{HUB}/o/r/tree/dev?show_file_info=f.gguf", file("f.gguf", "dev")),
        (f"{HUB}/gpt2/blob/main/f.gguf", file("f.gguf", repo="gpt2")),
        (f"{HUB}/spaces/o/r/blob/main/f.gguf", file("f.gguf", kind="spaces")),
        ("hf.co/o/r:q4_k_m", HubLink("o/r", quant="q4_k_m")),
        ("hf:o/r:Q4_K_M", HubLink("o/r", quant="Q4_K_M")),
        ("HF:o/r/f.gguf", HubLink("o/r", path="f.gguf")),
        (f"{HUB}/o/r/commit/12fd25f#d2h-1", HubLink("o/r", revision="12fd25f")),
        (f"{HUB}/o/r/commits/refs%2Fpr%2F3", HubLink("o/r", revision="refs/pr/3")),
        (f"{HUB}/gpt2/commit/607a30d", HubLink("gpt2", revision="607a30d")),
        (f"{HUB}/buckets/o/b/resolve/d/a%20b.gguf?download=true", f"{MIRROR}/buckets/o/b/resolve/d/a%20b.gguf"),
        (f"{HUB}/buckets/o/b/tree/f.gguf", f"{MIRROR}/buckets/o/b/resolve/f.gguf"),
        ("hf://buckets/o/b/a b.gguf", f"{MIRROR}/buckets/o/b/resolve/a%20b.gguf"),
        (f"{MIRROR}/buckets/o/b/resolve/f.gguf", f"{MIRROR}/buckets/o/b/resolve/f.gguf"),
        (f"{MIRROR}/o/r/blob/main/f.gguf", file("f.gguf")),
        ("https://huggingface.co.evil.example/o/r", "https://huggingface.co.evil.example/o/r"),
        ("https://huggingface.co@evil.example/o/r", "https://huggingface.co@evil.example/o/r"),
        ("https://mirror.example/files/f.gguf", "https://mirror.example/files/f.gguf"),
    ],
)
def test_each_form_of_link(text, expected):
    assert parse(text, MIRROR) == expected


@pytest.mark.parametrize(
    "text", ["", HUB, "two words", "ftp://host/f", "http://", "http://[", "o/r/../x", "javascript://x"]
)
def test_what_is_no_link_is_refused(text):
    with pytest.raises(ggufscope.Error, match=r"not a (link|valid)"):
        parse(text, HUB)


@pytest.mark.parametrize("link", [HubLink("o/r"), HubLink("gpt2"), HubLink("o/r", "datasets", "refs/pr/3")])
@pytest.mark.parametrize("path", ["f.gguf", "raw/a b%20#?.gguf"])
def test_the_link_to_a_file_leads_back_to_it(link, path):
    again = parse(link.to_file(path), HUB)
    assert (again.repo, again.kind, again.revision, again.path) == (link.repo, link.kind, link.revision, path)


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("collections/o/smol-6723884218bcda64b34d7db9", "is a collection, not a repo"),
        ("papers/2502.02737", "is a paper"),
        ("buckets/o/b", "no file in the bucket"),
        ("buckets/o/b/tree/d/", "no file in the bucket"),
        ("buckets/o/b/resolve/%2e%2e/f.gguf", "no file in the bucket"),
    ],
)
def test_a_page_of_the_hub_that_holds_no_model_is_named(path, cause):
    with pytest.raises(ggufscope.Error, match=cause):
        parse(f"{HUB}/{path}", HUB)
