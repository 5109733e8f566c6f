import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import pytest

import ggufscope
from ggufscope.sources import stores as places
from tests.conftest import STORE_VARIABLES
from tests.support.command import run, run_json
from tests.support.stores import add_to_ollama, add_with_companions, blob_of, download
from tests.support.tiny_models import write_shards


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(content, path) if isinstance(content, Path) else path.write_text(content)


def test_it_lists_each_store_under_names_that_open(hub, stores, tiny, tmp_path, render_once, monkeypatch):
    add_with_companions(stores.ollama, "tiny/1b", tiny)
    add_to_ollama(stores.ollama, "big/cloud")
    shards = write_shards(tmp_path / "m-00001-of-00002.gguf", 2)
    hub.add("o/r", **{f"Q8 0/{shard.name}": shard for shard in shards})
    hub.add("gpt2", tiny)
    snapshot, ownerless = (download(hub, stores.hub, repo, whole=True) for repo in ("o/r", "gpt2"))
    put(in_lm_studio := stores.lm_studio / "models/o/r/m.gguf", tiny)
    put(in_llama_cpp := stores.llama_cpp / "o_r_m.gguf", tiny)
    put(stores.llama_cpp / "o_r_m.gguf.etag", "x")

    size, companions = tiny.stat().st_size, sum((tmp_path / f"{x}.gguf").stat().st_size for x in ("mmproj", "lora"))
    first, both = snapshot / "Q8 0" / shards[0].name, sum(shard.stat().st_size for shard in shards)
    expected = [
        ("ollama:tiny:1b", "ollama", blob_of(stores.ollama, tiny), size + companions),
        ("gpt2/blob/c0ffee0/tiny.gguf", "huggingface", ownerless / "tiny.gguf", size),
        (f"o/r@c0ffee0/Q8%200/{first.name}", "huggingface", first, both),
        (in_lm_studio, "lmstudio", in_lm_studio, size),
        (in_llama_cpp, "llama.cpp", in_llama_cpp, size),
    ]
    listed = run_json("list")
    assert listed["models"] == [{"name": str(n), "store": s, "path": str(p), "bytes": b} for n, s, p, b in expected]
    assert (listed["complete"], listed["not_listed"]) == (True, [])
    assert [asdict(model) for model in ggufscope.list_models()] == [m | {"problem": None} for m in listed["models"]]
    assert not hub.seen
    monkeypatch.chdir(stores.lm_studio / "models")  # which has a folder named as the repo's owner
    for model in listed["models"]:
        assert model["name"] in run("list").stdout
        assert len(run_json("report", model["name"])["tensors"]) == 21
    assert not hub.seen


def test_a_file_that_two_commits_share_is_listed_once(hub, stores, tiny):
    hub.add("o/r", tiny)
    download(hub, stores.hub, "o/r", tiny.name)
    hub.revisions["main"] = "c0ffee0" + "1" * 33
    download(hub, stores.hub, "o/r", tiny.name)
    assert [model.name for model in ggufscope.list_models()] == [f"o/r@{hub.revisions['main']}/tiny.gguf"]


def test_what_is_not_whole_is_said_and_hides_nothing(stores, tiny, tmp_path):
    add_with_companions(stores.ollama, "blind/latest", tiny)
    blob_of(stores.ollama, tmp_path / "mmproj.gguf").unlink()
    add_to_ollama(stores.ollama, "gone/latest", model="weights")
    blob_of(stores.ollama, "weights").unlink()
    put(stores.llama_cpp / "m.gguf.downloadInProgress", tiny)
    put(stores.llama_cpp / "s-00001-of-00002.gguf", tiny)
    listed = run_json("list")
    blind, shard = listed["models"]
    assert "projector blob" in blind["problem"]
    assert "only 1 of its 2 shards" in shard["problem"]
    gone, unfinished = listed["not_listed"]
    assert "ollama pull gone:latest" in gone
    assert "has not finished" in unfinished
    assert all(sentence in run("list").stderr for sentence in (blind["problem"], gone, unfinished))


def test_a_store_that_cannot_be_read_is_not_taken_for_an_empty_one(stores, tiny):
    stores.hub.symlink_to(stores.hub)  # unlike permissions, this stops root too
    put(stores.llama_cpp / "m.gguf", tiny)
    listed = run_json("list", status=2)
    assert (len(listed["models"]), listed["complete"]) == (1, False)
    assert f"Cannot read {stores.hub}" in listed["not_listed"][0]


def test_without_any_it_says_where_it_looked(stores):
    assert all(str(folder) in run("list").stdout for folder in vars(stores).values())


@pytest.fixture
def home(monkeypatch, tmp_path):
    """A machine on which no variable is set."""
    for name in os.environ.keys() & {*STORE_VARIABLES, "HF_HOME", "HUGGINGFACE_HUB_CACHE", "APPDATA", "LOCALAPPDATA"}:
        monkeypatch.delenv(name)
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(places, "SYSTEM_ROOT", tmp_path / "root")
    return tmp_path


def searched(home, monkeypatch, platform="linux"):
    with monkeypatch.context() as patch:
        patch.setattr(places, "sys", type(sys)("sys"))
        places.sys.platform = platform
        return [Path(folder).relative_to(home).as_posix() for folder in ggufscope.list_models().searched]


@pytest.mark.parametrize(
    ("platform", "service", "llama_cpp"),
    [
        ("linux", ["root/usr/share/ollama/.ollama/models"], ".cache/llama.cpp"),
        ("darwin", [], "Library/Caches/llama.cpp"),
        ("win32", [], "AppData/Local/llama.cpp"),
    ],
)
def test_the_default_places_of_each_system(home, monkeypatch, platform, service, llama_cpp):
    common = [".cache/huggingface/hub", ".lmstudio/models", ".cache/lm-studio/models"]
    assert searched(home, monkeypatch, platform) == [".ollama/models", *service, *common, llama_cpp]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"XDG_CACHE_HOME": "~/x"}, "x/huggingface/hub"),
        ({"XDG_CACHE_HOME": "~/x", "HF_HOME": "$HOME/h"}, "h/hub"),
        ({"HF_HOME": "~/h", "HUGGINGFACE_HUB_CACHE": "~/old"}, "old"),
        ({"HUGGINGFACE_HUB_CACHE": "~/old", "HF_HUB_CACHE": "~/new"}, "new"),
    ],
)
def test_the_hub_cache_is_where_huggingface_hub_has_it(home, monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert searched(home, monkeypatch)[2] == expected


@pytest.mark.parametrize(
    ("platform", "settings"),
    [
        ("linux", "pointed"),
        ("linux", ".config/LM Studio"),
        ("darwin", "Library/Application Support/LM Studio"),
        ("win32", "AppData/Roaming/LM Studio"),
    ],
)
def test_a_moved_folder_of_lm_studio_is_found(home, monkeypatch, platform, settings):
    put(home / ".lmstudio-home-pointer", f"{home}/pointed\r\n")
    put(home / settings / "settings.json", "\ufeff" + json.dumps({"downloadsFolder": f"{home}/moved"}))
    assert searched(home, monkeypatch, platform)[-3:-1] == ["moved", "pointed/models"]


def test_a_store_that_ollamas_app_or_service_has_moved_is_found(home, monkeypatch):
    (app := home / "Library/Application Support/Ollama").mkdir(parents=True)
    with closing(sqlite3.connect(app / "db.sqlite")) as database:
        database.executescript(f"CREATE TABLE settings (models TEXT); INSERT INTO settings VALUES ('{home}/of app')")
    assert searched(home, monkeypatch, "darwin")[0] == "of app"
    unit = f'[Service]\n#Environment=OLLAMA_MODELS=/old\nEnvironment="A=1" "OLLAMA_MODELS={home}/of service"\n'
    put(home / "root/etc/systemd/system/ollama.service.d/override.conf", unit)
    assert searched(home, monkeypatch)[:2] == [".ollama/models", "of service"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the service")
def test_a_name_that_two_stores_have_opens_the_first_and_the_other_is_listed_by_its_manifest(home, tiny):
    service = home / "root/usr/share/ollama/.ollama/models"
    add_to_ollama(home / ".ollama/models", "m/latest", model=tiny, system="own")
    shadowed = add_to_ollama(service, "m/latest", model=tiny, system="service")
    add_to_ollama(service, "n/latest", model=tiny, system="only")
    systems = {model.name: ggufscope.open(model.name).ollama.system for model in ggufscope.list_models()}
    assert systems == {"ollama:m:latest": "own", str(shadowed): "service", "ollama:n:latest": "only"}
