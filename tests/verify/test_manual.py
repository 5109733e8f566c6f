import ast
import re
from pathlib import Path

from ggufscope.verification import keys, verdict

MANUAL = Path(__file__).parents[2] / "docs" / "verify.md"
ARGUMENTS_UP_TO_CODE = {"Cause": 1, "Finding": 2, "add": 2}
ONLY_UNVERIFIED = {"rescaled", "imatrix-needed", "coarser-source"}  # causes that are never certain


def test_the_manual_lists_every_code_and_no_other():
    codes = {verdict.GAP, *keys._CODES.values()}
    for path in Path(verdict.__file__).parent.glob("*.py"):
        for call in (node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.Call)):
            for argument in call.args[: ARGUMENTS_UP_TO_CODE.get(ast.unparse(call.func).rpartition(".")[2], 0)]:
                codes.update(re.findall(r"'([a-z-]+)'", ast.unparse(argument)))
    table = MANUAL.read_text("utf-8").partition("\n## Findings\n")[2].partition("\n## ")[0]
    listed = {code for cell in re.findall(r"^\| (`.*?) \|", table, re.MULTILINE) for code in cell.split("`")[1::2]}
    assert listed == codes - ONLY_UNVERIFIED - {"error", "warning"}
