"""Hub links, with a cache that huggingface_hub wrote."""

import shutil

import numpy as np
import pytest

import ggufscope
from tests.support.command import run, run_json
from tests.support.servers import COMMIT
from tests.support.stores import chat_model, download
from tests.support.tiny_models import write_safetensors, write_shards

pytestmark = pytest.mark.usefixtures("render_once")

NEWER = "1" * 40
OFFLINE = {"HF_HUB_OFFLINE": "1"}


@pytest.fixture
def quants(hub, stores, tiny, tmp_path):
    """A repo of two quants, of which one is cached."""
    other = chat_model(tmp_path / "m-F16.gguf", general__name=None)
    hub.add("o/r", other, **{"m-Q8_0.gguf": tiny})
    return download(hub, stores.hub, "o/r", "m-Q8_0.gguf")


def fetched(hub):
    return {request.path.partition("?")[0].rpartition("/")[2] for request in hub.seen if "/api/" not in request.path}


@pytest.mark.parametrize("link", ["o/r:Q8_0", "o/r/m-Q8_0.gguf", "https://huggingface.co/o/r/blob/main/m-Q8_0.gguf"])
def test_a_cached_file_is_read_from_disk(hub, quants, tiny, link):
    assert np.array_equal(ggufscope.open(link).values("output.weight"), ggufscope.open(tiny).values("output.weight"))
    assert run_json("check", link, "--deep")["examined"]["weights"]["state"] == "checked"
    assert f"-m {quants / 'm-Q8_0.gguf'}" in run("fit", link).stdout
    assert not fetched(hub)


def test_what_the_cache_lacks_comes_from_the_hub(hub, quants):
    assert [model["name"] for model in run_json("check", "o/r")["models"]] == ["m-F16.gguf", "m-Q8_0.gguf"]
    assert fetched(hub) == {"m-F16.gguf"}


def test_a_newer_commit_is_read_from_disk_only_where_its_bytes_are_the_same(hub, quants, tmp_path):
    hub.revisions["main"] = NEWER
    assert run_json("report", "o/r:Q8_0")["files"][0]["name"] == "m-Q8_0.gguf"
    assert not fetched(hub)
    hub.repos["o/r"]["m-Q8_0.gguf"], hub.hashes["m-Q8_0.gguf"] = tmp_path / "m-F16.gguf", "2" * 64
    assert "general.name" not in ggufscope.open("o/r:Q8_0").metadata
    hub.seen.clear()
    assert "general.name" in ggufscope.open(ggufscope.list_models()[0].name).metadata
    assert not hub.seen


@pytest.mark.parametrize("link", ["o/r", "O/R:q8_0", "o/r/m-Q8_0.gguf", f"o/r@{COMMIT}", f"o/r@{COMMIT[:7]}:Q8_0"])
@pytest.mark.parametrize("switch", [OFFLINE, {"TRANSFORMERS_OFFLINE": "true"}])
def test_offline_a_cached_model_opens_with_no_request(hub, quants, link, switch):
    assert run_json("report", link, **switch)["name"] == "m-Q8_0.gguf"
    assert not hub.seen


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["report", "o/other"], "o/other is not cached in"),
        (["report", "o/r@dev"], "Revision dev of o/r is not cached"),
        (["report", "o/r/m-F16.gguf"], "m-F16.gguf of o/r is not cached. HF_HUB_OFFLINE is set."),
        (["report", "o/r:F16"], "The cached copy of o/r has no F16 file. It has Q8_0."),
        (["report", "hf://buckets/o/r/m.gguf"], "while HF_HUB_OFFLINE is set"),
        (["check", "o/r", "--source", "o/r"], "while HF_HUB_OFFLINE is set"),
        (["serve", "o/other"], "o/other is not cached in"),
        (["serve", "o/r/m-F16.gguf"], "m-F16.gguf of o/r is not cached"),
    ],
)
def test_offline_it_says_what_is_not_cached(hub, quants, arguments, message):
    assert message in run(*arguments, status=2, **OFFLINE).stderr
    assert not hub.seen


def test_offline_a_shard_or_side_file_that_is_not_cached_is_named(hub, stores, tmp_path):
    first, second = write_shards(tmp_path / "m-00001-of-00002.gguf", 2)
    write_safetensors(tmp_path / "model.safetensors", {"w": ("F32", [1], bytes(4))})
    (tmp_path / "config.json").write_text("{}")
    hub.add("o/shards", first, second)
    hub.add("o/checkpoint", tmp_path / "model.safetensors", tmp_path / "config.json")
    download(hub, stores.hub, "o/shards", first.name)
    download(hub, stores.hub, "o/checkpoint", "*.safetensors", whole=True)
    (finding,) = run_json("check", "o/shards", status=1, **OFFLINE)["findings"]
    assert second.name in finding["message"]
    assert "not cached" in finding["message"]
    assert "It lacks config.json" in run("report", "o/checkpoint", **OFFLINE).stderr
    assert not hub.seen
    assert run_json("check", "o/shards")["findings"] == []
    assert fetched(hub) == {second.name}


def test_offline_a_template_that_is_not_cached_is_no_fault_of_the_model(hub, stores, synthetic):
    hub.add("o/c-instruct", *(synthetic / "checkpoint").iterdir())
    download(hub, stores.hub, "o/c-instruct", "*.safetensors*", "config.json", "tokenizer.json", whole=True)
    found = run_json("check", "o/c-instruct", "--strict", **OFFLINE)["findings"]
    assert [finding["severity"] for finding in found if finding["code"] == "missing-template"] == ["info"]


def test_a_cached_checkpoint_needs_no_request_under_its_listed_name(hub, stores, synthetic):
    hub.add("o/c", *(synthetic / "checkpoint").iterdir())
    download(hub, stores.hub, "o/c", whole=True)
    (model,) = ggufscope.list_models()
    assert run_json("tokenize", model.name, "a b") == run_json("tokenize", synthetic / "checkpoint", "a b")
    assert not hub.seen


def test_the_cache_stands_in_for_a_hub_that_fails_and_says_so(hub, quants):
    hub.hub_faults["503"] = 100
    done = run("report", "o/r:Q8_0")
    assert "HTTP 503" in done.stderr
    assert "only what the cache has of o/r" in done.stderr


def test_a_cache_without_links_and_that_of_llama_cpp_are_read_too(hub, stores, quants):
    shutil.copytree(stores.hub, stores.llama_cpp, ignore=shutil.ignore_patterns("blobs"))
    shutil.rmtree(stores.hub)
    assert run_json("report", "o/r", **OFFLINE)["name"] == "m-Q8_0.gguf"
    assert [model.store for model in ggufscope.list_models()] == ["llama.cpp"]
