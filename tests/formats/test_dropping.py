"""Which dropped files end in which tab. `Page` does with each plan what the page does."""

import asyncio
import json
import os
import shutil
from itertools import count, permutations
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer
from tokenizers.models import BPE

from ggufscope.browser import models
from ggufscope.browser.engine import Engine
from tests.support.tiny_models import write_shards


class File:
    """As a browser's: it cannot be read once the file on disk has changed."""

    def __init__(self, path):
        self.path, self.size, self.lastModified = path, path.stat().st_size, path.stat().st_mtime_ns

    def read(self, offset, length):
        is_same = self.path.exists() and vars(File(self.path)) == vars(self)
        return self.path.read_bytes()[offset : offset + length] if is_same else b""


async def read(file, offset, length):
    return SimpleNamespace(to_bytes=lambda: file.read(offset, length))


class Page:
    def __init__(self, *drops):
        self.engine, self.ids = Engine(SimpleNamespace(read=read)), count(1)
        self.tabs, self.waiting = {}, []  # the current tab is last
        for drop in drops:
            self.drop(drop)

    def drop(self, paths, entry=None):
        paths = paths if isinstance(paths, list) else [paths]
        if is_folder := paths[0].is_dir():
            files = [(path.relative_to(paths[0].parent).as_posix(), File(path)) for path in sorted(paths[0].iterdir())]
        else:
            files = [(path.name, File(path)) for path in paths]
        asyncio.run(self._take(files, is_folder, entry))
        return self

    async def _take(self, files, is_folder, entry):
        known = []

        def numbered(some):
            known.extend(file for _, file in some)
            return [{"id": known.index(file), "path": path, "file": file} for path, file in some]

        drop = {"files": numbered(files), "is_folder": is_folder, "entry": entry, "into": None}
        tabs = [
            {"model": key, "is_current": not at, "files": numbered(self.tabs[key][1])}
            for at, key in enumerate(reversed(self.tabs))
        ]
        self.plan = await models.survey(self.engine, drop, tabs, list(map(numbered, self.waiting)))
        self.waiting = [[(each.path, known[each.id]) for each in aside.files] for aside in self.plan.waiting]
        for placement in self.plan.placements:
            own, key = [(each.path, known[each.id]) for each in placement.files], next(self.ids)
            picked = [{"path": path, "file": file} for path, file in own]
            self.tabs[key] = await models.open_files(self.engine, key, picked, placement.entry, None), own
            for old in placement.joins:
                del self.tabs[old]

    @property
    def contents(self):
        return sorted(sorted(file.path for _, file in files) for _, files in self.tabs.values())

    def assert_one_whole(self, files):
        assert (self.contents, self.waiting) == ([sorted(files)], [])
        [(info, _)] = self.tabs.values()
        assert (info.is_complete, info.findings, info.needs_config) == (True, [], False)


def checkpoint(folder, hidden=8, vocab=100, value=1, names=("model-00001-of-00002", "model-00002-of-00002")):
    folder.mkdir()
    files = {"first": folder / f"{names[0]}.safetensors", "second": folder / f"{names[1]}.safetensors"}
    held = [{f"model.layers.{n}.input_layernorm.weight": (hidden,)} for n in range(2)]
    held[0]["model.embed_tokens.weight"] = (vocab, hidden)
    weight_map = {}
    for path, shapes in zip(files.values(), held, strict=True):
        save_file({name: np.full(shape, value, np.float32) for name, shape in shapes.items()}, path)
        weight_map |= dict.fromkeys(shapes, path.name)
    config = {"model_type": "llama", "hidden_size": hidden, "vocab_size": vocab, "num_hidden_layers": 2}
    texts = {
        "index": ("model.safetensors.index.json", json.dumps({"weight_map": weight_map})),
        "config": ("config.json", json.dumps(config)),
        "tokenizer": ("tokenizer.json", Tokenizer(BPE({f"t{i}": i for i in range(vocab)}, [])).to_str()),
        "settings": ("tokenizer_config.json", json.dumps({"model_max_length": value})),
    }
    for key, (name, text) in texts.items():
        files[key] = folder / name
        files[key].write_text(text)
    for path in files.values():
        os.utime(path, (value, value))
    return SimpleNamespace(**files, all=list(files.values()))


def copied(path, to, size=None):
    to.parent.mkdir(exist_ok=True)
    to.write_bytes(path.read_bytes()[:size])
    return to


@pytest.fixture
def shards(tmp_path):
    (tmp_path / "split").mkdir()
    return write_shards(tmp_path / "split" / "m-00001-of-00003.gguf", 3)


@pytest.mark.parametrize("names", [("model-00001-of-00002", "model-00002-of-00002"), ("a", "b")])
def test_a_checkpoint_ends_as_one_tab_in_every_order(tmp_path, names):
    own = checkpoint(tmp_path / "own", names=names)
    for order in permutations([own.first, own.second, own.index, own.config, [own.tokenizer, own.settings]]):
        Page(*order).assert_one_whole(own.all)


def test_a_folder_and_its_own_files_are_one_tab_in_every_order(tmp_path, shards):
    own = checkpoint(tmp_path / "own")
    for files, pieces in ((shards, shards[1:]), (own.all, [own.second, own.config, own.index])):
        for order in permutations([files[0].parent, *pieces]):
            Page(*order).assert_one_whole(files)


@pytest.mark.parametrize("ending", ["", ".part", ".crdownload"])
@pytest.mark.parametrize("size", [100, -1000])
def test_a_whole_shard_takes_the_place_of_its_cut_off_download(tmp_path, shards, ending, size):
    cut = copied(shards[1], tmp_path / "downloads" / (shards[1].name + ending), size)
    for order in [*permutations([cut, *shards]), (cut, shards[0].parent), (shards[0].parent, cut), ([cut, *shards],)]:
        Page(*order).assert_one_whole(shards)


def test_a_download_is_completed_under_any_of_its_names(tmp_path, tiny, shards):
    part = copied(tiny, tmp_path / "downloads" / "tiny.gguf.part", -1000)
    page = Page(part)
    part.unlink()
    page.drop(again := copied(tiny, part.with_name("tiny (1).gguf"))).assert_one_whole([again])

    reserved = copied(tiny, tmp_path / "reserved" / tiny.name, 100_000)
    os.truncate(reserved, tiny.stat().st_size)
    Page(reserved, tiny).assert_one_whole([tiny])

    (error_page := tmp_path / shards[2].name).write_text("<html>")
    Page([*shards[:2], error_page], shards[2]).assert_one_whole(shards)

    own = checkpoint(tmp_path / "own")
    numbered = [copied(path, path.with_stem(f"{path.stem} (1)")) for path in own.all]
    Page(*numbered).assert_one_whole(numbered)


@pytest.mark.parametrize("difference", [{"hidden": 16, "vocab": 200}, {"vocab": 200}])
def test_files_wait_for_their_weights_and_join_no_other_checkpoint(tmp_path, difference):
    other, own = checkpoint(tmp_path / "other"), checkpoint(tmp_path / "own", value=2, **difference)
    for opened in (other.all[:2], other.all[:4], other.all):
        for early in ([own.config, own.settings, own.tokenizer], [own.tokenizer, own.settings, own.config]):
            page = Page(opened, early[0])
            assert "Not added to model.safetensors" in page.plan.waiting[0].note
            page.drop(early[1]).drop(early[2])
            assert page.contents == [sorted(opened)]
            page.drop(own.all[:3])
            assert (page.contents, page.waiting) == ([sorted(opened), sorted(own.all)], [])


def test_a_fine_tunes_files_do_not_replace_those_of_its_base(tmp_path):
    base, tuned = checkpoint(tmp_path / "base"), checkpoint(tmp_path / "tuned", value=2)
    page = Page(
        tmp_path / "base", tuned.config, tuned.settings, tuned.tokenizer, tuned.second, tuned.first, tuned.index
    )
    assert (page.contents, page.waiting) == ([sorted(base.all), sorted(tuned.all)], [])


def test_a_tokenizer_follows_the_waiting_config_if_both_fit_the_open_checkpoint(tmp_path):
    base, tuned = checkpoint(tmp_path / "base"), checkpoint(tmp_path / "tuned", value=2)
    page = Page(base.all[:4], tuned.config, tuned.tokenizer, tuned.settings, tuned.all[:3])
    assert page.contents == [sorted(base.all[:4]), sorted(tuned.all)]


def test_shards_of_two_sizes_find_their_own(tmp_path):
    small, large = checkpoint(tmp_path / "small"), checkpoint(tmp_path / "large", hidden=16, value=2)
    for order in permutations([small.first, small.second, large.first, large.second]):
        assert Page(*order).contents == [large.all[:2], small.all[:2]]


def test_waiting_files_are_not_taken_by_weights_that_they_do_not_fit(tmp_path, tiny):
    other, own = checkpoint(tmp_path / "other"), checkpoint(tmp_path / "own", hidden=16, value=2)
    page = Page([own.config, tiny], own.settings, other.all[:2], own.all[:2])
    assert page.contents == [other.all[:2], sorted([*own.all[:2], own.config, own.settings]), [tiny]]


def test_an_edited_config_replaces_the_old_one(tmp_path):
    own = checkpoint(tmp_path / "own")
    page = Page(tmp_path / "own")
    own.config.write_text('{"model_type": "edited"}')
    [(info, _)] = page.drop(own.config).tabs.values()
    assert info.headline.startswith("edited")


def test_two_folders_with_the_same_weights_stay_two(tmp_path):
    checkpoint(tmp_path / "own")
    shutil.copytree(tmp_path / "own", tmp_path / "copy")
    assert len(Page(tmp_path / "own", tmp_path / "copy").tabs) == 2


def test_a_folder_of_several_models_completes_the_open_one_and_a_choice_finds_it(shards, tiny):
    shutil.copy(tiny, folder := shards[0].parent)
    page = Page(shards[1], folder)
    assert [getattr(info, "is_complete", "list") for info, _ in page.tabs.values()] == [True, "list"]
    [placement] = page.drop(folder, entry=f"split/{shards[0].name}").plan.placements
    assert placement.is_unchanged


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["m.jinja", "M (1).JINJA", "template.txt"])
def test_a_template_is_read_as_text(tmp_path, tiny, name, encoding):
    (tmp_path / name).write_text("{{ messages }}\né", encoding, newline="\r\n")
    page = Page([tiny, tmp_path / name])
    assert (page.contents, page.plan.waiting[0].template) == ([[tiny]], "{{ messages }}\né")
