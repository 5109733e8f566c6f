"""Each form of a dump gives the same verdict, and a bad one gets a message and none."""

import io
import pickle
import subprocess
import zipfile

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import ggufscope
from ggufscope import limits
from tests.support import ggml
from tests.support.command import run, run_json
from tests.support.planting import key, plant

TEXT = "the cat sat on the mat and"


@pytest.fixture
def model(traced_models):
    """transformers runs its checkpoint with GELU, and llama.cpp runs it with SiLU."""
    return traced_models / "llama-gelu.gguf"


@pytest.fixture
def arrays(traced_models):
    return dict(np.load(traced_models / "llama-gelu.npz"))


def npz(path, arrays, save=np.savez):
    save(path / "dump.npz", **arrays)
    return path / "dump.npz"


def folder(path, arrays):
    for name, values in arrays.items():
        np.save(path / f"{name}.npy", values)
    return path


def safetensors(path, arrays):
    save_file(arrays, path / "dump.safetensors")
    return path / "dump.safetensors"


def each(change):
    return lambda arrays: {name: values if name == "input_ids" else change(values) for name, values in arrays.items()}


def compressed(path, arrays):
    return npz(path, arrays, np.savez_compressed)


@pytest.mark.parametrize(
    ("write", "change"),
    [
        (npz, dict),
        (compressed, each(lambda values: values[0])),
        (npz, each(lambda values: np.asfortranarray(values, ">f8"))),
        (folder, each(lambda values: values.astype(np.float16))),
        (safetensors, each(lambda values: values.astype(ml_dtypes.bfloat16))),
        (npz, each(lambda values: values.astype(ml_dtypes.bfloat16).astype(np.float32))),
        (npz, lambda arrays: {name.removeprefix("model."): values for name, values in arrays.items()}),
        (npz, lambda arrays: arrays | {"settings": np.array({"unread": print})}),
    ],
)
def test_each_form_gives_the_same_verdict(model, arrays, tmp_path, write, change):
    trace = run_json("trace", model, "--against", write(tmp_path, change(arrays)), status=1)
    assert trace["ids"] == arrays["input_ids"][0].tolist()
    assert trace["first_divergence"] == "ffn_swiglu-0" and "GELU" in trace["divergence"]["slip"]
    assert sum(step["nmse"] is not None for step in trace["steps"]) == 4 * 11 + 3


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return type(self.path).touch, (self.path,)


def test_nothing_is_unpickled(model, tmp_path):
    trap = Trap(tmp_path / "sprung")
    (tmp_path / "dump.pkl").write_bytes(pickle.dumps(trap))
    with zipfile.ZipFile(tmp_path / "dump.pt", "w") as archive:
        archive.writestr("dump/data.pkl", pickle.dumps(trap))
    for dump, why in (("dump.pkl", "pickle"), ("dump.pt", "pickle"), (npz(tmp_path, {"embd": np.array([trap])}), "|O")):
        assert why in run("trace", model, "--ids", "1", "--against", tmp_path / dump, status=2).stderr
    assert not trap.path.exists()


def without_ids(arrays):
    return {name: values for name, values in arrays.items() if name != "input_ids"}


@pytest.mark.parametrize(
    ("change", "ids", "message"),
    [
        (
            dict,
            lambda ids: [*ids[:3], 5, *ids[4:]],
            "is of another prompt: it has 40 tokens and this one 40, and token 3",
        ),
        (without_ids, lambda ids: [*ids[:3], 5, *ids[4:]], "seems to be of another prompt"),
        (without_ids, lambda ids: ids[1:], "is of another prompt: it has 40 tokens and this one 39"),
        (lambda arrays: {"hidden": arrays["logits"]}, list, "Nothing in dump.npz pairs with a step"),
        (lambda _: {}, list, "It is empty"),
        (lambda _: {"l_out-1": np.ones((40, 63))}, list, "shape 40 × 63, and this model's l_out-1 40 × 64"),
        (lambda _: {"l_out-1": np.ones((0, 64)), "embd": np.float32(1)}, list, "Nothing in dump.npz pairs"),
        (lambda arrays: {name: values.repeat(2, 0) for name, values in arrays.items()}, list, "batch of several"),
        (lambda _: {"l_out-1": np.ones((40, 64), np.complex64)}, list, "needs real numbers"),
    ],
)
def test_a_dump_that_does_not_fit_gets_no_verdict(model, arrays, tmp_path, change, ids, message):
    listed = ",".join(map(str, ids(arrays["input_ids"][0].tolist())))
    done = run("trace", model, "--ids", listed, "--against", npz(tmp_path, change(arrays)), "--json", status=2)
    assert message in done.stderr and not done.stdout


def test_an_npz_that_is_cut_or_changed_anywhere_gets_a_message_or_its_verdict(model, arrays, tmp_path):
    ids, path = arrays["input_ids"][0].tolist()[:2], tmp_path / "dump.npz"
    whole = compressed(tmp_path, {"embd": arrays["model.embed_tokens"][0, :2]}).read_bytes()
    refused = 0
    with ggufscope.open(model) as opened:
        for at in range(4, len(whole), 13):
            for data in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
                path.write_bytes(data)
                try:
                    assert opened.trace(ids, path).first_divergence is None
                except ggufscope.Error:
                    refused += 1
    assert refused > len(whole) // 13


def test_a_dump_past_the_limit_is_refused_before_it_is_unpacked(model, tmp_path):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("embd.npy", b"")
        archive.getinfo("embd.npy").file_size = limits.DUMP_BYTES.most + 1
    (path := tmp_path / "dump.npz").write_bytes(file.getvalue())
    assert "past the limit of 4 GiB" in run("trace", model, "--ids", "1", "--against", path, status=2).stderr


def llama_debug(model, *options):
    command = [ggml.prefix() / "bin" / "llama-debug", "-m", model, "-p", TEXT, "-t", "1", "-c", "256", *options]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=True).stdout.decode()


@pytest.fixture
def log(model):
    """llama-debug prints with llama-eval-callback's function. It may exit before the last lines are written."""
    return llama_debug(model)


@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda log: log.replace("\n", "\r\n").encode("utf-16"),
        lambda log: log.replace("common_debug_cb_eval", "\x1b[0mggml_debug").encode("utf-8-sig"),
    ],
)
def test_a_log_is_sound_against_its_model_and_names_another_base(model, log, tmp_path, encode):
    (path := tmp_path / "run.log").write_bytes(encode(log))
    trace = run_json("trace", model, TEXT, "--against", path)
    assert trace["first_divergence"] is None and sum(step["diverges"] is False for step in trace["steps"]) > 30
    other = plant(model, tmp_path / "other.gguf", key("llama.rope.freq_base", lambda _: 100.0))
    trace = run_json("trace", other, TEXT, "--against", path, status=1)
    assert trace["first_divergence"] == "Qcur_pos-0" and "base of 10,000" in trace["divergence"]["slip"]


def test_the_log_of_a_source_is_sound_against_its_quant(real, tmp_path):
    (path := tmp_path / "run.log").write_text(llama_debug(real / "smol-Q8_0.gguf", "--no-warmup"))
    trace = run_json("trace", real / "smol-Q4_K_M.gguf", TEXT, "--against", path)
    assert sum(step["diverges"] is False for step in trace["steps"]) > 400


def test_a_step_is_compared_though_a_log_gives_its_name_to_the_residual_sum_too(traced_models, tmp_path):
    (path := tmp_path / "run.log").write_text(llama_debug(model := traced_models / "gpt_neox.gguf"))
    steps = run_json("trace", model, TEXT, "--against", path, "--steps", "ffn_out-[01]")["steps"]
    assert [step["diverges"] for step in steps] == [False, False]


def test_a_log_that_is_cut_has_no_divergence_and_says_so(model, log, tmp_path):
    start = log.rindex("attn_norm-1 =")
    with ggufscope.open(model) as opened:
        for end in range(start, start + 30_000, 4999):
            (path := tmp_path / "run.log").write_text(log[:end])
            trace = opened.trace(TEXT, path)
            assert trace.first_divergence is None and "The log ends at" in trace.notes[0]


def test_the_sums_of_a_log_show_what_its_corners_miss(model, log, tmp_path):
    start = log.index("sum = ", log.rindex("ffn_up-1 ="))
    (path := tmp_path / "run.log").write_text(f"{log[:start]}sum = 1000.0{log[log.index(chr(10), start) :]}")
    trace = run_json("trace", model, TEXT, "--against", path, status=1)
    assert trace["first_divergence"] == "ffn_up-1" and "Its sum is 1000" in trace["divergence"]["message"]


def test_the_list_of_ids_of_llama_eval_callback_tells_another_prompt(model, log, tmp_path):
    listed = "0.00.1 I number of input tokens = 2\n0.00.2 I   268\n0.00.3 I   80\n"
    (path := tmp_path / "run.log").write_text(listed + log)
    assert "it has 2 tokens" in run("trace", model, TEXT, "--against", path, status=2).stderr


def test_saved_logits_are_compared_by_any_of_their_names(model, traced_models, tmp_path):
    llama_debug(model, "--save-logits", "--logits-output-dir", tmp_path)
    names = [tmp_path, *tmp_path.iterdir()]
    assert len(names) == 5
    for name in names:
        trace = run_json("trace", model, "--against", name)
        assert (trace["first_divergence"], trace["same_top"]) == (None, 1) and trace["kl_divergence"] < 1e-5
    assert "another prompt" in run("trace", model, "the cat", "--against", tmp_path, status=2).stderr
    trace = run_json("trace", traced_models / "qwen3.gguf", "--against", tmp_path, status=1)
    assert trace["first_divergence"] == "result_output"
