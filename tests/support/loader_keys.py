"""The keys that each architecture's loader reads, from llama.cpp's source."""

import re

# Read, and then set aside.
WITHOUT_EFFECT = {
    **{name: {"rope.freq_base_swa"} for name in ("olmo2", "cohere2", "cohere2moe", "exaone4", "exaone-moe")},
    "phi3": {"attention.sliding_window"},
    "grok": {"rope.scaling.yarn_attn_factor"},
    "ernie4_5": {"expert_feed_forward_length", "expert_shared_feed_forward_length", "interleave_moe_layer_step"}
    | {"leading_dense_block_count"},
}
WITHOUT_EFFECT["paddleocr"] = WITHOUT_EFFECT["ernie4_5"]


def keys_by_architecture(source):
    src = source / "src"
    tables = (src / "llama-arch.cpp").read_text()
    names = dict(re.findall(r'\{\s*(LLM_(?:KV|ARCH)_\w+),\s*"(?:%s\.)?([^"]+)"', tables))
    names["load_swa_pattern"] = "attention.sliding_window_pattern"
    parents = dict(re.findall(r"struct (llama_model_\w+)\s*:\s*public (\w+)", (src / "models/models.h").read_text()))
    code = re.sub("//.*", "", "".join(path.read_text() for path in sorted((src / "models").glob("*.cpp"))))
    bodies = {}
    for name, body in re.findall(r"^void (\w+)::load_(?:arch_hparams|hparams_\w+)\(.*?\{(.*?)^\}", code, re.S | re.M):
        bodies[name] = bodies.get(name, "") + body

    def read_by(name):
        if name not in bodies:
            return read_by(parents[name]) if name in parents else set()
        own = {names[word] for word in re.findall(r"LLM_KV_\w+|load_swa_pattern", bodies[name])}
        return own.union(*map(read_by, re.findall(r"(\w+)::load_arch_hparams", bodies[name])))

    cases = re.findall(r"case (LLM_ARCH_\w+):\s*return new (\w+)", (src / "llama-model.cpp").read_text())
    found = {names[arch]: {key for key in read_by(name) if not key.startswith("tokenizer.")} for arch, name in cases}
    return {name: keys - WITHOUT_EFFECT.get(name, set()) for name, keys in found.items()}
