"""Each format holds the same facts, and text from a file stays text in all of them."""

from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.support.command import run, run_json
from tests.support.gguf_bytes import ARR, STR, U32, Tensor, write
from tests.support.servers import TOKEN
from tests.support.tiny_models import tiny_llama, write_shards

pytestmark = pytest.mark.usefixtures("render_once")

HOSTILE = "<img src=x>|\\|`a``*b*[c](d)</details>&amp;\x1b[2J\r\n# e @f ]]>\ufffe"
SHOWN = "<img src=x>|\\|`a``*b*[c](d)</details>&amp;\\x1b[2J\\r\\n# e @f ]]>\ufffe"
OUR_TAGS = {
    "html",
    "meta",
    "style",
    "title",
    "h1",
    "h2",
    "h3",
    "p",
    "details",
    "summary",
    "ul",
    "li",
    "b",
    "strong",
    "code",
}
OUR_TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.opened, self.closed, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.opened.append(tag)

    def handle_endtag(self, tag):
        self.closed.append(tag)

    def handle_data(self, data):
        self.texts.append(data.replace("\u2060", ""))


def report(path, form, **environment):
    return run("report", path, "--format", form, **environment).stdout


def as_on_github(markdown):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)


@pytest.fixture
def hostile(tmp_path):
    metadata = {"general.architecture": (STR, HOSTILE), HOSTILE: (STR, HOSTILE), "list": (ARR, (STR, [HOSTILE]))}
    names = [HOSTILE, f"{HOSTILE}.0.{HOSTILE}", f"{HOSTILE}.1.w"]  # the longer ones get a finding
    path = tmp_path / "<b>*a*|.gguf"
    write(path, metadata, [Tensor(name, (1,), 0, 4) for name in names])
    return path


@pytest.mark.parametrize("form", ["md", "html"])
def test_markup_from_a_file_stays_text(hostile, form):
    written = report(hostile, form)
    page = Page(as_on_github(written) if form == "md" else written)
    assert set(page.opened) <= OUR_TAGS
    assert page.opened.count("details") == page.closed.count("details")
    assert page.texts.count(SHOWN) >= 4  # whole, as the architecture, a key, a value and a tensor
    assert any(SHOWN in text for text in page.texts if "llama.cpp" in text)
    assert "<b>*a*|.gguf" in page.texts
    assert "\x1b" not in written


def test_markdown_pings_nobody_and_links_nowhere(tmp_path):
    write(tmp_path / "@team #12 www.a.org", {"general.architecture": (STR, "https://a.org GH-3")})
    prose = [line for line in report(tmp_path / "@team #12 www.a.org", "md").splitlines() if not line.startswith("|")]
    for live in ("@team", "#12", "www.a", "https://a", "GH-3"):
        assert live not in "\n".join(prose)


def test_the_xml_parses_and_holds_what_the_json_holds(hostile, tiny):
    root, data = ElementTree.fromstring(report(tiny, "xml")), run_json("report", tiny)
    assert [child.tag for child in root] == list(data)
    assert root.findtext("summary/layers") == "2"
    assert (
        root.findtext("metadata/entry[@key='tokenizer.chat_template']/value")
        == tiny_llama()[0]["tokenizer.chat_template"][1]
    )
    assert [(t.findtext("name"), int(t.findtext("offset"))) for t in root.iterfind("tensors/tensor")] == [
        (tensor["name"], tensor["offset"]) for tensor in data["tensors"]
    ]
    odd = ElementTree.fromstring(report(hostile, "xml"))
    escaped = HOSTILE.replace("\x1b", "\\x1b").replace("\ufffe", "\\ufffe")  # XML has no way to hold these
    assert odd.findtext("tensors/tensor/name") == escaped
    assert escaped in [entry.get("key") for entry in odd.iterfind("metadata/entry")]


def test_markdown_fits_an_issue_however_large_the_header(tmp_path):
    metadata, tensors = tiny_llama()
    metadata |= {f"key.{i}.{'k' * 300}": (STR, "|" * 500) for i in range(2000)}
    stacks = [
        Tensor(f"s{s}.{n}.{'r' * 40}{r}", (1 + n,), 0, 4 + 4 * n)
        for s in range(20)
        for n in range(2)
        for r in range(100)
    ]
    write(tmp_path / "m.gguf", metadata, tensors + stacks)
    written = report(tmp_path / "m.gguf", "md")
    assert 30_000 < len(written) < 65_536
    page = Page(as_on_github(written))
    assert page.opened.count("details") == page.closed.count("details")
    for part in ("### Findings", "llama.block_count", "more lines are left out", "ggufscope 0."):
        assert part in written


def test_markdown_cuts_stored_paths_to_their_last_part(tmp_path):
    paths = {
        "quantize.imatrix.file": (STR, "/home/alice/private/m.imatrix"),
        "quantize.imatrix.dataset": (STR, "alice\\notes.txt"),
        "imatrix.datasets": (ARR, (STR, ["../alice/a.txt"])),
        "general.source": (STR, "C:\\Users\\alice\\model"),
        "general.datasets": (ARR, (STR, ["/home/alice/data", "file:///home/alice/more"])),
        "general.url": (STR, "https://example.org/a/b"),
        "quantize.imatrix.entries_count": (U32, 7),
    }
    write(tmp_path / "m.gguf", paths)
    written = report(tmp_path / "m.gguf", "md")
    assert "alice" not in written
    for kept in ("m.imatrix", "notes.txt", "a.txt", "https://example.org/a/b"):
        assert kept in written


@pytest.mark.parametrize("form", ["text", "md", "html", "xml", "json"])
def test_no_report_holds_the_token_a_signature_or_the_users_folder(tmp_path, hub, form):
    first, second, third = write_shards(tmp_path / "m-00001-of-00003.gguf", 3)
    second.unlink()
    third.write_text("<html>")
    hub.add("o/r", first, third)
    for name in (first, f"{hub.url}/o/r/resolve/main/{first.name}?token={TOKEN}"):
        written = report(name, form, HF_TOKEN=TOKEN)
        assert second.name in written
        assert TOKEN not in written
        assert tmp_path.name not in written
