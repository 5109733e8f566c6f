"""Model stores. Ollama's is written by hand, which one test holds against Ollama; huggingface_hub writes its own."""

import hashlib
import json
from pathlib import Path

import huggingface_hub

from tests.support.gguf_bytes import F32, STR, write
from tests.support.quiet_faults import tiny_projector
from tests.support.tiny_models import TYPE_F32, WIDTH, tiny_llama, weights

CHATML = "{{- range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
PARAMETERS = {"num_ctx": 4096, "stop": ["<|im_end|>"], "temperature": 0.6}


def chat_model(path, **keys):
    """A key set to None is dropped."""
    metadata, tensors = tiny_llama()
    metadata |= {key.replace("__", "."): value for key, value in keys.items()}
    write(path, {key: value for key, value in metadata.items() if value}, tensors)
    return path


def projector(path):
    write(path, *tiny_projector())
    return path


def adapter(path, width=WIDTH):
    keys = {"general.architecture": "llama", "general.type": "adapter", "adapter.type": "lora"}
    metadata = {key: (STR, value) for key, value in keys.items()} | {"adapter.lora.alpha": (F32, 8)}
    shapes = {"lora_a": (width, 4), "lora_b": (4, 512)}
    write(path, metadata, [weights(f"blk.0.ffn_up.weight.{name}", ne, TYPE_F32) for name, ne in shapes.items()])
    return path


def _bytes(content):
    if isinstance(content, Path):
        return content.read_bytes()
    return (content if isinstance(content, str) else json.dumps(content)).encode()


def blob_of(store, content):
    return store / "blobs" / f"sha256-{hashlib.sha256(_bytes(content)).hexdigest()}"


def add_to_ollama(store, place, config=None, **layers):
    """`place` is MODEL/TAG, or the whole HOST/NAMESPACE/MODEL/TAG. Returns the manifest's path."""

    def layer(media_type, content):
        (blob := blob_of(store, content)).parent.mkdir(parents=True, exist_ok=True)
        return {
            "mediaType": media_type,
            "digest": blob.name.replace("-", ":"),
            "size": blob.write_bytes(_bytes(content)),
        }

    manifest = {
        "schemaVersion": 2,
        "config": layer("application/vnd.docker.container.image.v1+json", {"file_type": "Q8_0"} | (config or {})),
        "layers": [layer(f"application/vnd.ollama.image.{kind}", content) for kind, content in layers.items()],
    }
    path = store / "manifests" / ("registry.ollama.ai/library" if place.count("/") == 1 else "") / place
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(manifest))
    return path


def add_with_companions(store, place, model):
    others = {"projector": projector(model.with_name("mmproj.gguf")), "adapter": adapter(model.with_name("lora.gguf"))}
    return add_to_ollama(store, place, model=model, template=CHATML, system="Be brief.", params=PARAMETERS, **others)


def download(hub, cache, repo, *names, whole=False, revision=None):
    """From the stand-in Hub; `whole` goes by the listing, as `hf download --include` does. Returns the snapshot."""
    hub.hashes |= {name: hashlib.sha256(file.read_bytes()).hexdigest() for name, file in hub.repos[repo].items()}
    options = {"cache_dir": cache, "endpoint": hub.url, "token": False, "revision": revision}
    if whole:
        snapshot = Path(huggingface_hub.snapshot_download(repo, allow_patterns=list(names) or None, **options))
    else:
        files = [huggingface_hub.hf_hub_download(repo, name, **options) for name in names]
        snapshot = Path(files[0].removesuffix(names[0]))
    hub.seen.clear()
    return snapshot
