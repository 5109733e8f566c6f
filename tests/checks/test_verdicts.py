"""`ggufscope check` as a whole: the reported cases, real files, and the list of rules."""

import ast
import re
from pathlib import Path

import pytest

import ggufscope
from ggufscope import checks
from tests.support.command import run, run_json
from tests.support.reported_cases import CASES

pytestmark = pytest.mark.usefixtures("render_once")

PACKAGE = Path(ggufscope.__file__).parent
HEALTHY = [
    "smol-BF16.gguf", "smol-Q8_0.gguf", "smol-Q4_K_M.gguf", "smol-IQ3_M.gguf", "smol-imatrix.gguf",
    "smol-control-vector.gguf", "split", "SmolLM2-135M-Instruct",
]  # fmt: skip


def alarms(findings):
    return [finding for finding in findings if finding["severity"] != "info"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.file)
def test_each_reported_case_gets_its_verdict(cases, case):
    found = alarms(run_json("check", cases / case.file, "--deep", status=int(case.worst == "error"))["findings"])
    assert (found[0]["severity"] if found else "none") == case.worst
    said = " ".join(finding["message"] for finding in found).replace(case.file, "").lower()
    for mention in case.mentions:
        assert mention.lower() in said


@pytest.mark.parametrize("name", HEALTHY)
def test_no_real_file_raises_an_alarm(real, name):
    assert alarms(run_json("check", real / name, "--deep")["findings"]) == []


@pytest.mark.parametrize("name", ["m-Q4_K_M.gguf", "imatrix.gguf", "control-vector.gguf", "split", "checkpoint"])
def test_no_synthetic_file_raises_an_alarm(synthetic, name):
    assert alarms(run_json("check", synthetic / name, "--deep")["findings"]) == []


def test_a_file_that_is_not_there_is_a_job_that_cannot_be_done(tmp_path):
    assert "There is no file" in run("check", tmp_path / "none.gguf", status=2).stderr


def test_the_manual_lists_every_code_and_no_other():
    codes = {rule.code for rule in (*checks.HEADER_RULES, *checks.TOKENIZER_RULES)}
    for path in {*PACKAGE.rglob("*.py")} - {*PACKAGE.glob("verification/*")}:  # whose codes are in verify.md
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Finding":
                literals = [part.value for part in ast.walk(node.args[1]) if isinstance(part, ast.Constant)]
                assert literals, f"{path.name}:{node.lineno} makes a finding whose code cannot be read here"
                codes.update(filter(None, literals))
    manual = (Path(__file__).parents[2] / "docs" / "checks.md").read_text("utf-8").partition("\n## Rules\n")[2]
    first_cells = re.findall(r"^\| (`[a-z].*?) \|", manual, re.MULTILINE)
    assert {code for cell in first_cells for code in re.findall("`([^`]+)`", cell)} == codes
