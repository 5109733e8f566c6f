"""Every view in turn, for the tests and for looking at them."""

import numpy as np
from gguf import GGMLQuantizationType

from tests.support.conversions import normal, write_gguf
from tests.support.random_schemes import MODULE, WEIGHT, checkpoint


def companions(folder):
    """By the view that each has."""
    lora = {"blk.0.attn_q.weight.lora_a": normal(4, 64), "blk.0.attn_q.weight.lora_b": normal(64, 4)}
    sums = {
        "blk.0.ffn_up_exps.weight.in_sum2": normal(4, 64) ** 2,
        "blk.0.ffn_up_exps.weight.counts": np.ones((4, 1), "f4"),
    }
    return {
        "adapter": write_gguf(folder / "lora.gguf", "llama", lora, {"general.type": "adapter"}),
        "importance": write_gguf(folder / "imatrix.gguf", "llama", sums, {"general.type": "imatrix"}),
        "directions": write_gguf(
            folder / "vector.gguf", "controlvector", {f"direction.{n}": normal(64) for n in range(1, 9)}
        ),
    }


def tour(app, other, model, folder):
    """Yields each view's name once it has come to rest."""

    def rest():
        app.page.wait_for_timeout(100)
        app.page.wait_for_function("() => !document.querySelector('main .waiting')")

    app.until("engine-ready")
    yield "start"
    app.open(other).open(model)
    tensor = "tensor=blk.1.ffn_down.weight"
    places = ["overview", "explore", "graph", "checks", "run"]
    places += [f"tensor&{tensor}{more}" for more in ("&at=3,5", "&as=numbers", "&as=hex")]
    places += [f"tokenizer&pane={pane}" for pane in ("tokenize", "vocabulary", "chat")]
    places += [f"compare&{tensor}&pane={pane}" for pane in ("headers", "values", "slice")]
    for place in places:
        app.go(f"view={place}")
        rest()
        rest()  # for what starts when something else has ended
        yield place.replace(f"&{tensor}", "")
    app.go(f"view=trace&against={other.name}")
    app.until("trace-end", app.button("Trace").click)
    for pane in ("step", "lens", "attention"):
        app.go(f"view=trace&against={other.name}&pane={pane}")
        rest()
        rest()
        yield f"trace&pane={pane}"
    for view, path in companions(folder).items():
        app.open(path).go(f"view={view}")
        rest()
        yield view
    weights = {"blk.0.ffn_up.weight": normal(8, 64)}
    for kind in ("F32", "Q8_0"):
        app.open(write_gguf(folder / f"{kind}.gguf", "llama", weights, kind=GGMLQuantizationType[kind]))
    app.go("view=compare&with=F32.gguf&pane=verify")
    app.expect_text("Faithful to F32.gguf")
    yield "verify"
    app.open(checkpoint(folder / "packed", "GPTQ, 3 bits"))
    for view, place in {"packed": f"{WEIGHT}&at=3,10", "member": f"{MODULE}.qweight"}.items():
        app.show(place)
        rest()
        yield view
    app.open(other).go("key=llama.block_count")
    app.button("Edit").click()
    app.page.get_by_role("textbox", name="New value").fill("3")
    app.button("Apply").click()
    app.expect_text("Editing adds 1 error")
    for name in ("Command", "Add a key", "Edit"):
        app.button(name).click()
    rest()
    yield "edit"
    app.button("Settings").click()
    yield "settings"
