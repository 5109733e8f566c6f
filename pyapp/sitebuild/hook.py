"""Hatch's build hook: puts the built site and kernels into the wheel."""

import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class SiteHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return  # a checkout serves dist/site
        sys.path.insert(0, str(Path(self.root, "pyapp")))
        from sitebuild import environment, kernels, site

        folder = environment.CACHE / "wheel-site"
        try:
            site.build(folder)
        except environment.BuildError as error:
            sys.exit(str(error))
        build_data["force_include"][str(folder)] = "ggufscope/site"
        build_data["force_include"][str(kernels.TARGET)] = "ggufscope/kernels/kernels.wasm"
