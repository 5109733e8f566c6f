"""Our package in Pyodide, numpy and gguf as they are published, as a static site."""

import shutil
from pathlib import Path

from sitebuild.engine import PYODIDE, pinned_wheels
from sitebuild.environment import ROOT

START = """() => new Promise((done, fail) => {
  window.stock = new Worker("stock.mjs", {type: "module"});
  stock.onerror = (event) => fail(event.message);
  stock.onmessage = () => done(performance.now());
})"""
# The message has `files` to fetch, and `code` whose value is JSON.
ASK = """(message) => new Promise((done, fail) => {
  stock.onmessage = ({data}) => data.failure ? fail(new Error(data.failure)) : done(JSON.parse(data));
  stock.postMessage(message);
})"""
WITH_OURS = "sys.path += ['/', '/ours.zip']"


def lay_out(folder):
    shutil.copytree(PYODIDE, folder / "pyodide")
    for wheel in pinned_wheels():
        shutil.copy(wheel, folder / f"{wheel.name.split('-')[0].lower()}.whl")
    shutil.copy(Path(__file__).with_suffix(".mjs"), folder)
    shutil.make_archive(folder / "ours", "zip", ROOT / "pyapp", "ggufscope")
    (folder / "index.html").write_text("<!doctype html><input type=file>")
