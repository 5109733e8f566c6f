"""Laying out the site as a static Hugging Face Space, and uploading it."""

import shutil
from pathlib import Path

from sitebuild.environment import BuildError
from sitebuild.site import RELEASE_PREFIX

_CARD = """---
title: ggufscope
emoji: 🔬
colorFrom: blue
colorTo: gray
sdk: static
header: mini
license: mit
short_description: See inside GGUF and safetensors files, down to the bits
---

Drop a GGUF or safetensors file on the page, or paste a link. A local file never leaves your machine.
"""


def lay_out(site: Path, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(site, folder)
    (folder / "README.md").write_text(_CARD, "utf-8")


def upload(folder: Path, repo: str) -> str:
    """In one commit, which also removes earlier releases. Returns the Space's address."""
    from huggingface_hub import HfApi
    from huggingface_hub.errors import HfHubHTTPError

    api = HfApi()
    try:
        address = api.create_repo(repo, repo_type="space", space_sdk="static", exist_ok=True)
        earlier = f"{RELEASE_PREFIX}*/*"
        api.upload_folder(repo_id=address.repo_id, repo_type="space", folder_path=folder, delete_patterns=earlier)
    except (HfHubHTTPError, ValueError) as error:
        raise BuildError(f"{repo} was not uploaded. Log in with `hf auth login`, or set HF_TOKEN.\n{error}") from None
    return str(address)
