import asyncio
import multiprocessing
import os
from collections import Counter

import numpy as np
import pytest
from huggingface_hub import constants

import ggufscope
from ggufscope.sources import http
from ggufscope.sources.base import GGUF_START
from ggufscope.sources.cache import PAGE, RangeCache
from tests.support import servers
from tests.support.command import run, run_json
from tests.support.gguf_bytes import ARR, STR, Tensor, write
from tests.support.reference import assert_same_bits, gguf_values
from tests.support.servers import COMMIT, TOKEN
from tests.support.tiny_models import write_safetensors, write_shards

pytestmark = pytest.mark.usefixtures("render_once", "short_start")

LAST = "output.weight"  # past the first read


@pytest.fixture
def repo(hub, tiny):
    hub.add("o/r", tiny)
    return gguf_values(tiny, LAST)


@pytest.fixture
def large(hub, tmp_path):
    write(tmp_path / "large.gguf", {}, [Tensor("t", (1024, 5000), 0, 1024 * 5000 * 4)])
    hub.add("o/large", tmp_path / "large.gguf")


def test_the_real_hub(network):
    report = run_json("report", "HuggingFaceTB/SmolLM2-135M-Instruct")
    assert (len(report["tensors"]), report["parameters"], report["findings"]) == (272, 134_515_008, [])
    assert report["summary"] == {
        "architecture": "llama", "layers": 30, "hidden": 576, "vocab": 49152, "heads": 9, "kv_heads": 3,
        "tied_embeddings": True, "context": 8192, "experts": None, "experts_used": None,
    }  # fmt: skip


def test_values_from_the_real_hub_equal_the_downloaded_files(network, real):
    selection = ["model.layers.9.mlp.up_proj.weight", "--rows", "700:704"]
    remote = run_json("values", "HuggingFaceTB/SmolLM2-135M-Instruct", *selection)
    assert remote == run_json("values", real / "SmolLM2-135M-Instruct", *selection)


@pytest.mark.parametrize("link", ["o/r", "o/r/tiny.gguf", "https://huggingface.co/o/r/blob/refs%2Fpr%2F3/tiny.gguf"])
def test_a_file_is_resolved_at_its_commit_for_its_start_and_once_for_the_rest(hub, repo, link):
    with ggufscope.open(link) as model:
        assert_same_bits(model.values(LAST), repo)
    resolves = [(seen.method, seen.path, seen.headers.get("Range")) for seen in hub.seen if "/resolve/" in seen.path]
    path = f"/o/r/resolve/{COMMIT}/tiny.gguf"
    assert sorted(resolves) == [("GET", path, "bytes=0-65535"), ("HEAD", path, None)]


def test_a_20_mb_header_takes_three_reads(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(http, "GGUF_START", GGUF_START)
    write(path := tmp_path / "m.gguf", {"words": (ARR, (STR, ["w" * 92] * 200_000))}, [Tensor("t", (2**24,), 0, 2**26)])
    hub.add("o/r", path)
    ggufscope.open("o/r/m.gguf").close()
    ranges = dict.fromkeys(seen.headers["Range"] for seen in hub.seen if "Range" in seen.headers)
    assert list(ranges) == [f"bytes={start * 2**20}-{stop * 2**20 - 1}" for start, stop in ((0, 3), (3, 9), (9, 25))]


def test_no_byte_is_fetched_twice(hub, repo, tiny):
    with ggufscope.open("o/r") as model:
        for rows in (slice(5, 9), slice(100, 200), None, None):
            for name in model.tensors:
                model.values(name, rows)
    assert hub.bytes_sent() == tiny.stat().st_size


def test_the_cache_is_bounded_and_shares_requests_under_way():
    data, fetched = np.random.default_rng(0).bytes(10 * PAGE), []

    async def fetch(start, end):
        fetched.append((start // PAGE, end // PAGE))
        return data[start:end]

    async def scenario():
        cache = RangeCache(4 * PAGE)
        cancelled, kept = (asyncio.create_task(cache.read("f", at, 2 * PAGE, fetch)) for at in (0, PAGE))
        await asyncio.sleep(0)
        cancelled.cancel()
        assert await kept == data[PAGE : 3 * PAGE]
        assert await cache.read("f", 5, 9 * PAGE, fetch) == data[5 : 9 * PAGE + 5]  # more than fits
        assert cache.absent("f", 0, 10 * PAGE) == 6 * PAGE

    asyncio.run(scenario())
    assert fetched == [(0, 2), (2, 3), (3, 10)]


@pytest.mark.parametrize(("tag", "name"), [("f16", "m-F16.gguf"), ("BF16", "m.BF16.gguf"), ("q4_k", "Q4_K/m.gguf")])
def test_a_quant_picks_its_file_from_a_paged_listing(hub, tiny, tag, name):
    names = ["m.BF16.gguf", "m-Q4_K_M.gguf", "mmproj-F16.gguf", "README.md", "m-F16.gguf", "Q4_K/m.gguf"]
    hub.add("o/r", **dict.fromkeys(names, tiny))
    hub.page_size = 2
    ggufscope.open(f"o/r:{tag}").close()
    assert {seen.path.split(f"{COMMIT}/")[1] for seen in hub.seen if "/resolve/" in seen.path} == {name}


def test_a_projector_does_not_stand_in_for_a_missing_quant(hub, tiny):
    hub.add("o/r", **dict.fromkeys(["m.Q5_K_M_imat.gguf", "mmproj-F16.gguf"], tiny))
    with pytest.raises(ggufscope.Error, match=r"no F16 file\. It has Q5_K_M\."):
        ggufscope.open("o/r:F16")
    assert ggufscope.open("o/r:q5_k_m").tensors[LAST].file == "m.Q5_K_M_imat.gguf"


def test_a_repo_with_several_models_lists_their_links(hub, tiny):
    hub.add("o/r", **dict.fromkeys(["m-Q8_0.gguf", "m-UD-Q4_K_XL.gguf"], tiny))
    lines = run("report", "o/r", status=2).stderr.splitlines()[1:]
    assert [line.split() for line in lines] == [
        ["Q8_0", "1.5", "MiB", "o/r/m-Q8_0.gguf"],
        ["UD-Q4_K_XL", "1.5", "MiB", "o/r/m-UD-Q4_K_XL.gguf"],
    ]


def test_shards_are_read_side_by_side(hub, tmp_path):
    hub.add("o/r", *write_shards(tmp_path / "m-00001-of-00021.gguf", 21))
    hub.delay = 0.1
    with ggufscope.open("o/r") as model:
        assert (len(model.tensors), model.findings) == (21, [])
    assert 1 < hub.most_at_once <= 7  # six shards, of which the first has two requests


def test_a_small_file_may_come_whole_by_a_relative_redirect(hub, tmp_path):
    write_safetensors(tmp_path / "model.safetensors", {"t": ("U8", [1], b"\7")})
    (tmp_path / "config.json").write_text('{"hidden_size": 8}')
    hub.add("o/r", tmp_path / "model.safetensors", tmp_path / "config.json")
    for link in ("o/r", f"{hub.cdn}/plain/o/r/model.safetensors?download=1"):
        with ggufscope.open(link) as model:
            assert (model.metadata["config.hidden_size"], model.values("t").item()) == (8, 7)


def test_a_push_while_a_repo_is_opened_does_not_mix_two_commits(hub, repo, tiny):
    hub.pushed = {"renamed.gguf": tiny}
    with ggufscope.open("o/r") as model:
        assert_same_bits(model.values(LAST), repo)


@pytest.mark.parametrize("fault", ["403", "429", "503", "drop", "cut", "short", "ignore-range"])
def test_a_passing_fault_is_survived(hub, repo, fault):
    hub.faults[fault] = hub.hub_faults["503"] = 2
    with ggufscope.open("o/r") as model:
        hub.faults[fault] = 2
        assert_same_bits(model.values(LAST), repo)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("429", "limiting requests"),
        ("503", "HTTP 503"),
        ("drop", "Could not get an answer"),
        ("cut", "Could not get an answer"),
        ("short", "wrong part"),
        ("ignore-range", "does not support range requests"),
    ],
)
def test_a_lasting_fault_is_named(hub, large, fault, cause):
    with ggufscope.open("o/large") as model:
        hub.faults[fault] = 1000
        with pytest.raises(ggufscope.Error, match=cause):
            model.values("t", slice(4000, 4001))
        assert hub.faults[fault] > 980
        hub.faults = Counter()
        assert not model.values("t", slice(4000, 4001)).any()


def test_an_expired_address_is_resolved_again(hub, repo):
    with ggufscope.open("o/r") as model:
        hub.signature += 1
        assert_same_bits(model.values(LAST), repo)
    assert sum(seen.method == "HEAD" and "/resolve/" in seen.path for seen in hub.seen) == 2


def test_addresses_bound_to_a_range_send_each_read_through_the_hub(hub, repo):
    hub.bind_to_range = True
    with ggufscope.open("o/r") as model:
        assert_same_bits(model.values(LAST), repo)


@pytest.mark.parametrize(
    ("link", "cause"),
    [
        ("o/none", "not found .* or is private"),
        ("hf://o/r@v9", "no revision v9"),
        ("o/r/tinny.gguf", "Did you mean tiny.gguf"),
        ("o/r/blob/main/none.gguf", "no file none.gguf"),
        ("o/r:Q2_K", "no Q2_K file"),
    ],
)
def test_a_dead_link_says_why(repo, link, cause):
    with pytest.raises(ggufscope.Error, match=cause):
        ggufscope.open(link)


@pytest.mark.parametrize("given_by", ["argument", "HF_TOKEN", "login"])
@pytest.mark.parametrize(("restriction", "cause"), [("gated", "Accept its terms"), ("private", "is private")])
def test_a_token_opens_a_closed_repo_and_reaches_only_the_hub(
    hub, repo, monkeypatch, tmp_path, given_by, restriction, cause
):
    getattr(hub, restriction).add("o/r")
    hub.bind_to_range = True  # so that requests with the token are redirected to the CDN
    with pytest.raises(ggufscope.Error, match=cause):
        ggufscope.open("o/r")
    if given_by == "HF_TOKEN":
        monkeypatch.setenv("HF_TOKEN", TOKEN)
    if given_by == "login":
        (tmp_path / "hf-home").mkdir()
        (tmp_path / "hf-home" / "token").write_text(f"{TOKEN}\r\n")
    for link in ("o/r", f"{hub.cdn}/plain/o/r/tiny.gguf"):
        with ggufscope.open(link, token=TOKEN if given_by == "argument" else None) as model:
            assert_same_bits(model.values(LAST), repo)
    assert {seen.host for seen in hub.seen if TOKEN in f"{seen.path} {seen.headers}"} == {"hub"}


def test_a_malformed_token_is_not_repeated(repo):
    said = run("report", "o/r", status=2, HF_TOKEN="hf_sec\nret").stderr
    assert "access token" in said
    assert "hf_sec" not in said


def test_a_file_that_changes_on_its_server_is_noticed(hub, repo, tiny):
    with ggufscope.open(f"{hub.cdn}/plain/o/r/tiny.gguf") as model:
        os.utime(tiny, (0, 0))
        with pytest.raises(ggufscope.Error, match="has changed"):
            model.values(LAST)


def test_a_server_without_ranges_serves_small_files_only(repo, large, tmp_path):
    with servers.static_server(tmp_path) as server:
        with ggufscope.open(f"{server.url}/tiny.gguf") as model:
            assert_same_bits(model.values(LAST), repo)
        for path, cause in (("large.gguf", "range requests"), ("none.gguf", "HTTP 404"), ("", "not a model file")):
            with pytest.raises(ggufscope.Error, match=cause):
                ggufscope.open(f"{server.url}/{path}")
    with pytest.raises(ggufscope.Error, match="Could not get an answer"):
        ggufscope.open(f"{server.url}/tiny.gguf")


@pytest.mark.parametrize("path", ["typo.gguf", "models/typo.gguf", "./typo", "/no/such", "~/no-such-model"])
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, path):
    with pytest.raises(ggufscope.Error, match="There is no file"):
        ggufscope.open(path)
    assert hub.seen == []


def test_a_draft_head_is_not_taken_for_the_model(hub, tiny):
    hub.add("o/r", **dict.fromkeys(["eagle3-m-BF16.gguf", "eagle3-m-Q8_0.gguf", "m-mxfp4.gguf"], tiny))
    done = run("report", "o/r", "--json")
    assert '"name": "m-mxfp4.gguf"' in done.stdout
    assert "o/r/eagle3-m-BF16.gguf, o/r/eagle3-m-Q8_0.gguf" in done.stderr
    assert "no Q8_0 file. It has MXFP4." in run("report", "o/r:Q8_0", status=2).stderr

    hub.add("o/r", **dict.fromkeys(["MTP-m-Q8_0.gguf", "m-MTP-imatrix-Q8_0.gguf", "imatrix.gguf"], tiny))
    assert run_json("report", "o/r:Q8_0")["name"] == "m-MTP-imatrix-Q8_0.gguf"
    assert run_json("report", "o/r:mtp")["name"] == "MTP-m-Q8_0.gguf"
    assert [line.partition("o/r/")[2] for line in run("report", "o/r", status=2).stderr.splitlines()[1:]] == [
        "m-MTP-imatrix-Q8_0.gguf",
        "m-mxfp4.gguf",
        "MTP-m-Q8_0.gguf  (draft head)",
        "eagle3-m-BF16.gguf  (draft head)",
        "eagle3-m-Q8_0.gguf  (draft head)",
        "imatrix.gguf  (imatrix)",
    ]


def test_an_expired_token_is_named_and_does_not_close_a_public_repo(hub, repo):
    done = run("report", "o/r", HF_TOKEN="hf_expired")
    assert done.stderr.count("ggufscope: Your access token has expired") == 1
    assert sum("Authorization" in seen.headers for seen in hub.seen) <= 2  # the first two go out together
    hub.gated.add("o/r")
    assert "since yours has expired" in run("report", "o/r", status=2, HF_TOKEN="hf_expired").stderr
    hub.private.add("o/r")
    assert "token has not expired" in run("report", "o/r", status=2, HF_TOKEN="hf_expired").stderr
    assert "has expired" not in run("report", "o/none", status=2, HF_TOKEN=TOKEN).stderr


@pytest.mark.parametrize("value", ["1", "true", "On", "0", ""])
def test_an_implicit_token_is_sent_when_huggingface_hub_sends_it(hub, repo, monkeypatch, value):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", value)
    ggufscope.open("o/r").close()
    assert any("Authorization" in seen.headers for seen in hub.seen) != constants._is_true(value)
    hub.private.add("o/r")
    assert LAST in ggufscope.open("o/r", token=TOKEN).tensors


def test_a_bucket_holds_plain_files(hub, tmp_path):
    hub.add("o/b", *write_shards(tmp_path / "m-00001-of-00002.gguf", 2))
    with ggufscope.open("hf://buckets/o/b/m-00002-of-00002.gguf") as model:
        assert (len(model.tensors), model.findings) == (21, [])


def test_a_mirror_that_lists_only_branches_is_still_read_at_the_commit(hub, repo):
    hub.lists_commits = False
    with ggufscope.open("o/r") as model:
        assert_same_bits(model.values(LAST), repo)
    assert {seen.path for seen in hub.seen if "/resolve/" in seen.path} == {f"/o/r/resolve/{COMMIT}/tiny.gguf"}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_an_open_remote_model_is_read_on_both_sides_of_a_fork(hub, repo):
    def child():
        assert_same_bits(model.values(LAST), repo)
        model.close()

    with ggufscope.open("o/r") as model:
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        assert process.exitcode == 0
        assert_same_bits(model.values(LAST), repo)
