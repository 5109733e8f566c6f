"""Opening the models of Ollama's store."""

import json
import os
import shutil
import socket
import subprocess
import time

import httpx
import numpy as np
import pytest

import ggufscope
from tests.support.command import run, run_json
from tests.support.gguf_bytes import STR, U32, write
from tests.support.quiet_faults import encoder_bundled
from tests.support.stores import (
    CHATML,
    PARAMETERS,
    adapter,
    add_to_ollama,
    add_with_companions,
    blob_of,
    chat_model,
    projector,
)
from tests.support.tiny_models import TEMPLATE, tiny_llama

pytestmark = pytest.mark.usefixtures("render_once")

BARE = "{{ .Prompt }}"
WITH_TOOLS = (STR, "{% if tools %}{{ tools | tojson }}{% endif %}" + TEMPLATE)


def findings(name, code):
    return [finding for finding in ggufscope.check(name) if finding.code == code]


def edit(manifest, **first_layer):
    parsed = json.loads(manifest.read_text())
    parsed["layers"][0] |= first_layer
    manifest.write_text(json.dumps(parsed))


@pytest.mark.parametrize(
    ("place", "given", "name"),
    [
        ("tiny/latest", "ollama:tiny", "ollama:tiny:latest"),
        ("qwen2.5/0.5b-Q8_0", "OLLAMA:Qwen2.5:0.5B-q8_0", "ollama:qwen2.5:0.5b-Q8_0"),
        ("tiny/latest", "ollama://registry.ollama.ai/library/tiny", "ollama:tiny:latest"),
        ("registry.ollama.ai/me/tiny/v1", "ollama:me/tiny:v1", "ollama:me/tiny:v1"),
        ("hf.co/Owner/R-GGUF/Q8_0", " ollama:HF.co/owner/r-gguf:q8_0\n", "ollama:hf.co/Owner/R-GGUF:Q8_0"),
        ("hf.co/o/r/r-Q8_0.gguf", "ollama:hf.co/o/r:r-Q8_0.gguf", "ollama:hf.co/o/r:r-Q8_0.gguf"),
        ("localhost:5000/me/tiny/latest", "ollama:localhost:5000/me/tiny", "ollama:localhost:5000/me/tiny:latest"),
    ],
)
def test_a_name_a_manifest_and_its_folders_open_the_model(stores, tiny, place, given, name):
    manifest = add_to_ollama(stores.ollama, place, model=tiny)
    (link := tiny.with_name("link")).symlink_to(manifest)
    expected = ggufscope.open(tiny).values("output.weight")
    for each in (given, manifest, link, manifest.parent, stores.ollama, stores.ollama.parent):
        assert run_json("report", each)["name"] == name
        assert np.array_equal(ggufscope.open(each).values("output.weight"), expected)


def test_every_command_takes_a_name(stores, tiny, tmp_path):
    manifest = add_with_companions(stores.ollama, "tiny/latest", tiny)
    (talk := tmp_path / "talk.json").write_text('[{"role": "user", "content": "hi"}]')
    for command, *more in [["tokenize", "the"], ["values", "output.weight"], ["chat", "--messages", talk]]:
        assert run_json(command, "ollama:tiny", *more) == run_json(command, tiny, *more)
    for command, field in [("stats", "tensors"), ("fit", "weights_bytes")]:
        assert run_json(command, "ollama:tiny")[field] == run_json(command, tiny)[field]
    assert not run_json("diff", "ollama:tiny+projector", tmp_path / "mmproj.gguf")["differs"]
    assert "Go template of its own" in run("chat", "ollama:tiny", "--messages", talk).stderr
    commands = run("fit", "ollama:tiny").stdout
    assert f"-m {blob_of(stores.ollama, tiny)} --lora {blob_of(stores.ollama, tmp_path / 'lora.gguf')}" in commands
    assert "tiny-latest.imatrix.gguf" in commands
    assert "belongs to a model" in run("report", "ollama:tiny", "--out", manifest, status=2).stderr


def test_the_report_has_ollamas_own_settings(stores, tiny):
    add_with_companions(stores.ollama, "tiny/latest", tiny)
    found = run_json("report", "ollama:tiny")["ollama"]
    assert (found["template"], found["system"], found["stop"]) == (CHATML, "Be brief.", ["<|im_end|>"])
    assert found["parameters"] == {"num_ctx": 4096, "temperature": 0.6}
    assert [each["name"] for each in found["companions"]] == [
        f"ollama:tiny:latest+{x}" for x in ("projector", "adapter")
    ]
    model = ggufscope.open("ollama:tiny")
    assert model.ollama.stop == PARAMETERS["stop"]
    for form in ("text", "md", "html", "xml"):
        assert all(text in model.report(form) for text in ("range .Messages", "Be brief.", "temperature"))
    assert "ollama" not in run_json("report", tiny)


def test_text_from_the_store_cannot_act_on_a_terminal_or_a_page(stores, tiny):
    harm = "\x1b[2J<script>"
    add_to_ollama(stores.ollama, "t/latest", model=tiny, template=harm, system=harm, params={harm: harm, "stop": harm})
    model = ggufscope.open("ollama:t")
    assert "\x1b" not in model.report()
    assert "<script>" not in model.report("html")


def test_check_holds_the_projector_and_adapter_against_their_model(stores, tiny, tmp_path):
    others = {"projector": projector(tmp_path / "p"), "adapter": adapter(tmp_path / "a", width=128)}
    add_to_ollama(stores.ollama, "t/latest", model=tiny, template=CHATML, **others)
    result = run_json("check", "ollama:t", status=1)
    codes = {model["name"]: [finding["code"] for finding in model["findings"]] for model in result["models"]}
    assert codes == {
        "ollama:t:latest": [],
        "ollama:t:latest+projector": [],
        "ollama:t:latest+adapter": ["adapter-base"],
    }
    assert [finding.code for finding in ggufscope.open("ollama:t").check()] == ["adapter-base"]
    assert [finding.code for finding in ggufscope.open("ollama:t+adapter").check()] == ["adapter-base"]
    assert "has no adapter2. It has +projector and +adapter" in run("report", "ollama:t+adapter2", status=2).stderr


@pytest.mark.parametrize(
    ("tag", "keys", "config", "template", "severity"),
    [
        ("latest", {}, {}, BARE, "warning"),
        ("latest", {}, {}, "\ufeff{{- .Prompt -}}\r\n", "warning"),
        ("latest", {}, {}, "{{ if .System }}{{ .System }} {{ end }}{{ .Prompt }}{{ .Response }}", "warning"),
        ("latest", {}, {}, None, "info"),  # newer releases take the GGUF's
        ("latest", {"tokenizer__chat_template": WITH_TOOLS}, {}, BARE, "info"),  # likewise
        ("latest", {"tokenizer__chat_template": WITH_TOOLS}, {"parser": "qwen3"}, None, "warning"),
        ("1b-instruct", {"tokenizer__chat_template": None}, {}, None, "warning"),
        ("latest", {}, {}, CHATML, None),
        ("latest", {}, {}, '{{ printf "<user>%s" .Prompt }}', None),
        ("latest", {}, {"renderer": "qwen3-coder"}, BARE, None),
        ("latest", {"tokenizer__chat_template": None}, {}, BARE, None),
        ("1b-base-q8_0", {}, {}, BARE, None),
        ("latest", {"llama__pooling_type": (U32, 1)}, {}, BARE, None),
    ],
)
def test_a_bare_template_is_flagged_where_ollama_would_chat_with_it(
    stores, tmp_path, tag, keys, config, template, severity
):
    layers = {"template": template} if template else {}
    add_to_ollama(stores.ollama, f"m/{tag}", config, model=chat_model(tmp_path / "m.gguf", **keys), **layers)
    found = findings(f"ollama:m:{tag}", "bare-template")
    assert [finding.severity for finding in found] == [severity] * bool(severity)
    assert all(".Prompt" in finding.message for finding in found)


def test_what_is_sound_for_ollama_raises_no_alarm(stores, tmp_path):
    encoder_bundled(bundled := tmp_path / "bundled.gguf")
    untemplated = chat_model(tmp_path / "m.gguf", tokenizer__chat_template=None, general__name=(STR, "Tiny Instruct"))
    for file in (bundled, untemplated):
        add_to_ollama(stores.ollama, "m/latest", model=file, template=CHATML)
        run("check", file, "--strict", status=1)
        run("check", "ollama:m", "--strict")


@pytest.mark.parametrize("name", ["ollama:../x", "ollama:a/../b/c", "ollama:m:..", "ollama:/etc/passwd", "ollama:"])
def test_a_name_cannot_leave_the_store(stores, name):
    assert "is not the name of an Ollama model" in run("report", name, status=2).stderr


def test_an_unknown_name_gets_those_that_are_near(stores, tiny):
    assert "set OLLAMA_MODELS" in run("report", "ollama:llama3", status=2).stderr
    add_to_ollama(stores.ollama, "llama3/8b", model=tiny)
    assert "It has ollama:llama3:8b." in run("report", "ollama:llama3", status=2).stderr
    assert "Did you mean ollama:llama3:8b?" in run("report", "ollama:lama3:8b", status=2).stderr


def test_a_manifest_cannot_name_a_file_outside_its_store(stores, tiny, tmp_path):
    manifest = add_to_ollama(stores.ollama, "m/latest", model=tiny, template=CHATML)
    sound = manifest.read_text()
    for digest in ("../../../tiny.gguf", str(tiny), f"sha256:{'0' * 64}/../../../../tiny.gguf", f"sha256:{'0' * 64}\n"):
        edit(manifest, digest=digest)
        assert "no SHA-256 digest" in run("report", "ollama:m", status=2).stderr
    edit(manifest, digest=f"sha256:{'0' * 64}", **{"from": str(tiny), "name": str(tiny)})
    assert "is missing" in run("report", "ollama:m", status=2).stderr

    manifest.write_text(sound)
    (secret := tmp_path / "secret").write_text("hunter2")
    for content, target, status in ((CHATML, secret, 0), (tiny, tiny, 2)):
        (blob := blob_of(stores.ollama, content)).unlink()
        blob.symlink_to(target)
        done = run("report", "ollama:m", status=status)
        assert "outside the store" in done.stdout + done.stderr
        assert "hunter2" not in done.stdout


def test_the_whole_folder_of_blobs_may_lie_on_another_disk(stores, tiny, tmp_path):
    add_to_ollama(stores.ollama, "m/latest", model=tiny, template=CHATML)
    (stores.ollama / "blobs").symlink_to((stores.ollama / "blobs").rename(tmp_path / "disk"))
    run("check", "ollama:m", "--strict")


def test_a_missing_or_partial_blob_is_named(stores, tiny, tmp_path):
    add_with_companions(stores.ollama, "m/latest", tiny)
    blob_of(stores.ollama, tmp_path / "mmproj.gguf").unlink()
    blob_of(stores.ollama, CHATML).unlink()
    blob_of(stores.ollama, PARAMETERS).write_text("{")
    found = run_json("check", "ollama:m", status=1)["findings"]
    assert {finding["code"] for finding in found} == {"missing-blob", "damaged-blob"}
    assert all("ollama pull m:latest" in finding["message"] for finding in found)
    assert "unknown, since a blob could not be read" in run("report", "ollama:m").stdout

    os.truncate(blob := blob_of(stores.ollama, tiny), 100_000)
    assert "has 100,000 bytes where its manifest says" in run("check", "ollama:m", status=1).stdout
    os.truncate(blob, 0)
    assert "ollama:m:latest cannot be read" in run("report", "ollama:m", status=2).stderr
    blob.rename(f"{blob}-partial")
    assert "only partly downloaded" in run("report", "ollama:m", status=2).stderr


@pytest.mark.parametrize(
    "text",
    ["", "{", "[]", "{}", '{"layers": 3}', '{"layers": [3]}', '{"layers": [{"digest": 1, "size": 1}]}', "[" * 5000],
    ids=range(8),
)
def test_a_broken_manifest_is_named_and_hides_no_other_model(stores, tiny, text):
    add_to_ollama(stores.ollama, "sound/latest", model=tiny, template=CHATML)
    add_to_ollama(stores.ollama, "broken/latest").write_text(text)
    assert "The manifest of ollama:broken:latest" in run("report", "ollama:broken", status=2).stderr
    listed = run_json("list")
    assert [model["name"] for model in listed["models"]] == ["ollama:sound:latest"]
    assert "ollama:broken:latest" in listed["not_listed"][0]
    checked = run_json("check", stores.ollama, status=2)["models"]
    assert [[finding["code"] for finding in model["findings"]] for model in checked] == [["not-checked"], []]


def test_models_without_a_gguf_say_what_they_are(stores, tiny, tmp_path):
    manifest = add_to_ollama(stores.ollama, "big/cloud", {"remote_model": "big"})
    add_to_ollama(stores.ollama, "m/mlx", tensor="a tensor")
    assert "cloud" in run("report", "ollama:big:cloud", status=2).stderr
    assert "a blob for each tensor" in run("report", "ollama:m:mlx", status=2).stderr
    assert "apart from the blobs" in run("report", shutil.copy(manifest, tmp_path), status=2).stderr


def test_another_folder_named_manifests_is_no_store(tmp_path):
    (folder := tmp_path / "manifests/a/b/c").mkdir(parents=True)
    (folder / "deploy.yaml").write_text("kind: Pod")
    write(folder / "m.gguf", *tiny_llama())
    assert run_json("report", tmp_path)["name"] == run_json("report", folder / "m.gguf")["name"] == "m.gguf"


@pytest.fixture
def ollama(stores, tmp_path):
    """Ollama's own server, with this test's store. Gives a function that runs its command, and a client."""
    if not shutil.which("ollama"):
        pytest.skip("needs ollama on PATH")
    with socket.create_server(("127.0.0.1", 0)) as free:
        host = f"127.0.0.1:{free.getsockname()[1]}"
    options = {
        "env": os.environ | {"HOME": str(tmp_path), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"},
        "cwd": tmp_path,
    }
    with (
        subprocess.Popen(
            ["ollama", "serve"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
        ) as server,
        httpx.Client(base_url=f"http://{host}/api", timeout=120, trust_env=False) as client,
    ):
        try:
            while (
                server.poll() is None and subprocess.run(["ollama", "list"], capture_output=True, **options).returncode
            ):
                time.sleep(0.1)
            yield lambda *words: subprocess.run(["ollama", *words], check=True, capture_output=True, **options), client
        finally:
            server.terminate()


def test_a_store_that_ollama_wrote_is_read_as_ollama_reads_it(ollama, tiny, tmp_path):
    command, client = ollama
    projector(tmp_path / "mmproj.gguf")
    adapter(tmp_path / "lora.gguf")
    modelfiles = {
        "plain": "",
        "Me/Bare:Q8_0": f"TEMPLATE {BARE}",
        "rendered": f"TEMPLATE {BARE}\nRENDERER qwen3-coder",
        "hf.co/o/r:Q8_0": "FROM ./mmproj.gguf\nADAPTER ./lora.gguf\nSYSTEM Hi.\nPARAMETER stop END\nPARAMETER top_k 7",
    }
    for name, lines in modelfiles.items():
        (tmp_path / "Modelfile").write_text(f"FROM ./tiny.gguf\n{lines}\n")
        command("create", name)
    names = [model["name"] for model in client.get("/tags").json()["models"]]
    assert {model.name for model in ggufscope.list_models()} == {f"ollama:{name}" for name in names}
    assert len(names) == len(modelfiles)
    for name in names:
        shown, own = client.post("/show", json={"model": name}).json(), ggufscope.open(f"ollama:{name}").ollama
        assert (own.template, own.system) == (shown["template"], shown.get("system"))
        parameters = [("stop", f'"{stop}"') for stop in own.stop] + [(k, str(v)) for k, v in own.parameters.items()]
        assert sorted(parameters) == sorted(tuple(line.split()) for line in shown.get("parameters", "").splitlines())
        assert all(each.blob in shown["modelfile"] for each in own.companions)
        if own.companions:
            assert sorted(each.role for each in own.companions) == ["adapter", "projector"]
            continue
        talk = {"model": name, "messages": [{"role": "user", "content": "hi"}], "_debug_render_only": True}
        prompt = client.post("/chat", json=talk).json()["_debug_info"]["rendered_template"]
        assert bool(findings(f"ollama:{name}", "bare-template")) == (prompt == "hi") == (name == "Me/Bare:Q8_0")
