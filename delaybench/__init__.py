"""Find out why your robot shakes, and cure it. Each name is imported when it is first used."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from delaybench.analysis.diagnosis.score import score as score
    from delaybench.control.runtime import Runtime as Runtime

__version__ = "0.3.1"

_EXPORTS = {
    "Runtime": "control.runtime",
    "Method": "control.method",
    "DelaybenchError": "errors",
    "PolicyError": "errors",
    "load_policy": "bench.policies",
    "evaluate": "bench.grid",
    "compare": "bench.frames",
    "plot": "bench.frames",
    "report": "bench.frames",
    "score": "analysis.diagnosis.score",
    "identify": "analysis.identification.identify",
}
_IS_WHOLE = importlib.util.find_spec("delaybench.envs") is not None  # else only the runtime is installed


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'delaybench' has no attribute '{name}'")
    if not _IS_WHOLE and _EXPORTS[name].partition(".")[0] not in ("runtime", "control", "errors"):
        raise ImportError(f"delaybench.{name} needs the whole package. Only the runtime is installed here.")
    return getattr(importlib.import_module(f"delaybench.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_EXPORTS]


if _IS_WHOLE:
    importlib.import_module("delaybench.envs").register_with_gymnasium()
