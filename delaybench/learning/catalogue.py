"""Finds objectives and samplers by name. Each is imported when it is used, as they need torch."""

import pkgutil
import sys
from typing import Any

from delaybench.errors import DelaybenchError, choices
from delaybench.imports import added_classes

PLAIN = "plain"
BUILT_IN = {
    "objective": {
        PLAIN: "flow:Flow",
        "a2c2": "objectives.a2c2:Correction",
        "adaptive": "objectives.adaptive:DelayConditioned",
        "dadp": "objectives.dadp:Compression",
        "future-rtc": "objectives.future_rtc:Anticipation",
        "legato": "objectives.legato:Continuation",
        "reflex": "objectives.reflex:Reflex",
        "remac": "objectives.remac:MaskedAdapters",
        "vlash": "objectives.vlash:Offsets",
        "xiaomi": "objectives.xiaomi:WindowedPrefix",
    },
    "sampler": {
        PLAIN: "sampler:Sampler",
        "bid": "samplers.bid:Bid",
        "paint": "samplers.paint:Paint",
        "rtc": "samplers.rtc:Rtc",
        "seam": "samplers.seam:Seam",
    },
}


def find(kind: str, name: str) -> Any:
    """The class of an "objective" or a "sampler": built in, added by a package, or `module:Class`.

    The name may come from a stranger's checkpoint or request, so a module counts only if it is imported already.
    """
    built_in = BUILT_IN[kind]
    reference = f"delaybench.learning.{built_in[name]}" if name in built_in else added_classes().get(name)
    if reference is None and ":" in name and name.partition(":")[0] in sys.modules:
        reference = name
    if reference is None:
        offered = [each for each in built_in if each != "adaptive"]  # which is kept only for stored checkpoints
        raise DelaybenchError(
            f"unknown {kind} '{name}'. {choices(name, offered)} Or install the package that adds it, or give "
            "the --method that names it."
        )
    try:
        found = pkgutil.resolve_name(reference)
    except Exception as error:
        raise DelaybenchError(f"the {kind} '{name}' cannot be imported from {reference}: {error}") from error
    base = f"delaybench.learning.{built_in[PLAIN]}"
    if not (isinstance(found, type) and issubclass(found, pkgutil.resolve_name(base))):
        raise DelaybenchError(f"the {kind} '{name}' must be a subclass of {base.replace(':', '.')}")
    return found
