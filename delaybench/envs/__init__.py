"""The tasks as Gymnasium and dm_control environments."""

import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


def register_with_gymnasium() -> None:
    """Now, or as soon as it is imported: Gymnasium takes longer to import than the runtime, which does not need it."""
    if "gymnasium" in sys.modules:
        _register()
    else:
        sys.meta_path.insert(0, _AfterGymnasium())


class _AfterGymnasium:
    _searching = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "gymnasium" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                sys.meta_path.remove(self)
                _register()

            spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec


def _register() -> None:
    """Register `delaybench/<Task>-v<n>` for each built-in task, importing neither MuJoCo nor torch."""
    import tomllib

    import gymnasium

    from delaybench import content
    from delaybench.rig import RATE_HZ

    for name in content.TASKS.names():
        task = tomllib.loads(content.TASKS.find(name).read_text(encoding="utf-8"))
        gymnasium.register(
            id=f"delaybench/{name}-v{task['revision']}",
            entry_point="delaybench.envs.single:RigEnv",
            vector_entry_point="delaybench.envs.vector:RigVectorEnv",
            max_episode_steps=round(task["time_limit_s"] * RATE_HZ),
            kwargs={"task": name},
        )
