"""Find out why your robot shakes, and cure it. Each name is imported when it is first used."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from delaybench.errors import explain_missing_packages

if TYPE_CHECKING:
    from delaybench.analysis.diagnosis.score import score as score
    from delaybench.control.runtime import Runtime as Runtime

__version__ = "0.4.0"

_EXPORTS = {
    "Runtime": "control.runtime",
    "Method": "control.method",
    "FlowModel": "learning.flow_model",
    "DelaybenchError": "errors",
    "PolicyError": "errors",
    "load_policy": "bench.policies",
    "evaluate": "bench.grid",
    "distill": "bench.distilling.distill",
    "compare": "bench.frames",
    "plot": "bench.frames",
    "report": "bench.frames",
    "score": "analysis.diagnosis.score",
    "replay": "analysis.replay.replay",
    "identify": "analysis.identification.identify",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'delaybench' has no attribute '{name}'")
    with explain_missing_packages():
        return getattr(importlib.import_module(f"delaybench.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_EXPORTS]


if sys.version_info >= (3, 11):  # noqa: UP036 - the simulator needs it, and the light install does not
    importlib.import_module("delaybench.envs").register_with_gymnasium()
