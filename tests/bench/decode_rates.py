"""How fast the one matrix of each model in a folder is read and decoded. It also runs in a stock Pyodide."""

import json
import time
from pathlib import Path


async def rates(folder, clock=time.perf_counter):
    """Weights per second by model, as JSON: the best of five turns."""
    from ggufscope.opening import open_model
    from ggufscope.sources.local import LocalFolder
    from ggufscope.weights.parameters import matrix_of

    found = {}
    for path in sorted(Path(folder).glob("*/model.*")) * 5:
        model = await open_model(LocalFolder(path.parent), path.name)
        [tensor] = model.unpacked.tensors.values()
        matrix, start = matrix_of(model, tensor), clock()
        async for _ in matrix.pieces([range(matrix.rows)], range(matrix.cols), ""):
            pass
        found[path.parent.name] = max(matrix.size / (clock() - start), found.get(path.parent.name, 0))
    return json.dumps(found)
