"""The tensors that llama.cpp loads for each architecture. As of build 9222; `parts` explains the notation."""

from ggufscope.checks.blueprints import dense, encoders, experts, recurrent
from ggufscope.checks.blueprints.parts import Blueprint

_ROWS = dense.ROWS | experts.ROWS | recurrent.ROWS | encoders.ROWS
BLUEPRINTS = {name: blueprint for names, blueprint in _ROWS.items() for name in names.split()}
BLUEPRINTS["wavtokenizer-dec"] = Blueprint([], {}, complete=False)
