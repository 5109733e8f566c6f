"""Each call of the library gives what its command prints as JSON."""

import json
import subprocess
import sys
from dataclasses import asdict, is_dataclass

import pytest

import ggufscope
from tests.support.command import run, run_json

TENSOR = "blk.1.ffn_down.weight"
TALK = [{"role": "user", "content": "Héllo <b>"}]
# In JSON only where they apply.
OPTIONAL = {
    ggufscope.Conversion: ("advice", "source"),
    ggufscope.Finding: ("tensor", "key", "token", "at", "fix", "changes", "candidates"),
    ggufscope.ModelFinding: ("tensor", "key", "token", "at", "fix", "changes", "candidates"),
    ggufscope.Edit: ("value", "type", "index"),
    ggufscope.ModelCheck: ("scan", "tensors", "files", "unfinished"),
    ggufscope.TensorDiff: ("parts",),
    ggufscope.ScannedTensor: ("stored_for",),
    ggufscope.Explanation: ("members",),
    ggufscope.KeyDiff: ("config_key",),
    ggufscope.VerifiedModel: ("kl_divergence", "kl_uncertainty", "same_top", "kl_tokens"),
}


def plain(result):
    """Without the serialiser that the commands use."""
    if is_dataclass(result):
        assert getattr(ggufscope, type(result).__name__) is type(result) and result.__dataclass_params__.frozen
        absent = [name for name in OPTIONAL.get(type(result), ()) if getattr(result, name) is None]
        return {name.rstrip("_"): plain(getattr(result, name)) for name in asdict(result) if name not in absent}
    if isinstance(result, dict):
        return {key: plain(value) for key, value in result.items()}
    return list(map(plain, result)) if isinstance(result, list | tuple) else result


def checked(findings):
    named = {name: plain(value) for name, value in vars(findings).items() if value is not None}
    return named | {"findings": plain(findings)}


@pytest.fixture(params=["m-Q4_K_M.gguf", "checkpoint"])
def path(request, synthetic):
    return synthetic / request.param


@pytest.fixture
def model(path):
    with ggufscope.open(path) as opened:
        yield opened


def test_report_and_summary(path, model):
    printed = run_json("report", path)
    assert json.loads(model.report(format="json")) == printed
    assert (plain(model.summary), plain(list(model.tensors.values()))) == (printed["summary"], printed["tensors"])
    for form in ("text", "md", "html", "xml"):
        assert model.report(form, full=True) + "\n" == run("report", path, "--format", form, "--full").stdout


def test_check_does_not_depend_on_earlier_calls(path, model):
    assert checked(model.check(deep=True)) == run_json("check", path, "--deep")
    assert checked(model.check(full=True, tensors="*.1.*")) == run_json("check", path, "--full", "--tensors", "*.1.*")
    assert checked(model.check(budget="1M")) == run_json("check", path, "--budget", "1M")
    assert checked(model.check()) == run_json("check", path)


def test_check_against_a_base_that_is_open_or_named(synthetic, tiny):
    vector = synthetic / "control-vector.gguf"
    printed = run_json("check", vector, "--base", tiny, status=1)
    with ggufscope.open(vector) as model, ggufscope.open(tiny) as base:
        assert checked(model.check(base=base)) == checked(model.check(base=tiny)) == printed
        assert base.values("output.weight", 0).any()  # it is still open


def test_check_of_several_that_are_open_named_or_absent(synthetic, tiny, cases):
    models = [synthetic / "split", cases / "truncated.gguf", tiny.with_name("none.gguf")]
    printed = run_json("check", tiny, *models, "--budget", "1M", status=1)
    with ggufscope.open(tiny) as model:
        assert checked(ggufscope.check(model, *models, budget="1M")) == printed
        assert checked(ggufscope.check(tiny)) == checked(model.check())


def test_stats_explain_and_values(path, model):
    name = TENSOR if TENSOR in model.tensors else "model.layers.1.mlp.down_proj.weight"
    assert plain(model.stats(tensors="*.1.*")) == run_json("stats", path, "--tensors", "*.1.*")["tensors"]
    assert [plain(model.stats(name))] == run_json("stats", path, "--tensors", name)["tensors"]
    assert plain(model.explain(name, (3, -2))) == run_json("explain", path, name, "3,-2")
    assert [model.values(name, rows=5).tolist()] == run_json("values", path, name, "--rows", 5)["values"]


def test_tokenize_detokenize_and_chat(path, model, tmp_path):
    text = "<|im_end|> naïve 12"
    tokens = model.tokenize(text, add_special=False)
    assert plain(tokens) == run_json("tokenize", path, text, "--no-bos")
    assert plain(model.tokenize(text, parse_special=False)) == run_json("tokenize", path, text, "--no-parse-special")
    assert model.detokenize(tokens) == model.detokenize(tokens.ids) == text

    (talk := tmp_path / "talk.json").write_text(json.dumps(TALK))
    assert plain(model.chat(TALK)) == run_json("chat", path, "--messages", talk)
    talk.write_text(json.dumps({"messages": TALK, "mood": "calm"}))
    (template := tmp_path / "t.jinja").write_text("{{ mood }}")
    own = model.chat(TALK, template="{{ mood }}", mood="calm")
    assert own.text == "calm" and own.remarks
    assert plain(own) == run_json("chat", path, "--messages", talk, "--template", template)


def test_fit(path, model):
    assert plain(model.fit(ctx=4096)) == run_json("fit", path, "--ctx", 4096)
    options = ["--cache-type", "q8_0", "--vram", "2", "--ram", "8G"]
    assert plain(model.fit(cache_type="Q8_0", vram=2, ram="8G")) == run_json("fit", path, *options)


def test_diff_of_open_and_named_models(synthetic):
    a, b, imatrix = (synthetic / name for name in ("m-Q4_K_M.gguf", "checkpoint", "imatrix.gguf"))
    printed = run_json("diff", a, b, "--tensors", "blk.1.", "--imatrix", imatrix, status=1)
    with ggufscope.open(a) as model:
        assert plain(ggufscope.diff(model, str(b), tensors="blk.1.", imatrix=imatrix)) == printed
        same = ggufscope.diff(model, model, headers_only=True)
    assert plain(same) == run_json("diff", a, a, "--headers-only")
    assert (same.differs, same.complete) == (False, False)


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda model: model.report("pdf"), "none of text, md"),
        (lambda model: model.fit(ctx="8K"), "whole number"),
        (lambda model: model.fit(cache_type="q3"), "none of"),
        (lambda model: model.fit(vram=24 * 2**30), "Add a unit"),
        (lambda model: model.tokenize(["a"]), "one str"),
        (lambda model: model.detokenize([300]), "no token 300"),
        (lambda model: model.detokenize("1 2"), "whole numbers"),
        (lambda model: model.explain("output.weight", 3), "2 indices"),
        (lambda model: model.stats("output"), "Did you mean output.weight"),
        (lambda model: model.chat("Hello"), "list of objects"),
        (lambda model: model.chat([{"role": "user", "content": {1}}]), "JSON"),
        (lambda model: model.close() or model.check(), "closed"),
    ],
)
def test_a_wrong_argument_is_named(tiny, call, complaint):
    with ggufscope.open(tiny) as model, pytest.raises(ggufscope.Error, match=complaint):
        call(model)


def test_every_exported_name_exists_and_decode_loads_none_of_the_rest():
    assert all(getattr(ggufscope, name) for name in ggufscope.__all__)
    script = "import sys, ggufscope; ggufscope.decode(bytes(34), 'Q8_0'); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"httpx", "jinja2", "typer", "asyncio", "ggufscope.api", "ggufscope.library"}
