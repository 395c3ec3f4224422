"""Gives the light distribution the files of the whole one's wheel, but for the weights."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.wheel import WheelBuilder


class WithoutWeights(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        folder = Path(self.root)
        if (folder / "PKG-INFO").exists():  # an unpacked sdist, which holds the files already
            return
        included = build_data["force_include"]
        included[str(folder.parent / "LICENSE")] = "delaybench/LICENSE"
        for file in WheelBuilder(str(folder.parent)).recurse_included_files():
            if not file.path.endswith(".safetensors"):
                included[file.path] = file.distribution_path
