"""The Hub repos that a model says it was made from."""

import re

from ggufscope.model import Model
from ggufscope.sources.hub import HubFolder

_KEYS = re.compile(r"general\.(source\.(repo_url|url|huggingface\.repository)|base_model\.\d+\.repo_url)")
_REPO = re.compile(r"(?:https://(?:huggingface|hf)\.co/)?(\w[\w.-]{0,95}/\w[\w.-]{0,95})/?", re.ASCII)
_MOST = 3


def repo_in(named: object) -> str | None:
    return match[1] if isinstance(named, str) and (match := _REPO.fullmatch(named)) else None


def base_models(model: Model) -> list[str]:
    """The repo's card comes first: it names what was converted, and the keys often what that was tuned from."""
    folder = model.location.folder
    named = [*folder.base_models] if isinstance(folder, HubFolder) else []
    named += [model.get(key) for key in model.metadata if _KEYS.fullmatch(key)]
    named.append(model.get("adapter_config.base_model_name_or_path"))
    repos = filter(None, map(repo_in, named))
    return [repo for repo in dict.fromkeys(repos) if repo != folder.name][:_MOST]
