"""Imports the `module:name` that a user gives, or that another package adds."""

import functools
import inspect
import pkgutil
import sys
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from delaybench.control.adapter import PolicyAdapter
from delaybench.errors import DelaybenchError

GROUP = "delaybench.methods"


@functools.cache
def added_classes() -> dict[str, str]:
    """Name → module:Class, of the methods and parts under the entry-point group."""
    return {point.name.lower(): point.value for point in entry_points(group=GROUP)}


def import_object(reference: str, folder: Path) -> Any:
    """`reference` from an installed package, or from a module in `folder`."""
    if not reference.startswith("delaybench.") and str(folder.resolve()) not in sys.path:
        sys.path.insert(0, str(folder.resolve()))
    return pkgutil.resolve_name(reference)


def import_policy(source: str) -> Any:
    """The function of one observation at `module:name`, or what the factory there returns."""
    try:
        found = import_object(source, Path.cwd())
        return PolicyAdapter(found if _takes_an_observation(found) else found()).policy
    except (Exception, SystemExit) as error:
        raise DelaybenchError(
            f"The policy '{source}' could not be made: {type(error).__name__}: {error}. The module must be "
            f"importable from {Path.cwd()}, and its factory callable with no arguments."
        ) from None


def _takes_an_observation(found: Any) -> bool:
    parameters = inspect.signature(found).parameters.values() if inspect.isfunction(found) else ()
    return sum(own.default is own.empty and own.kind <= own.POSITIONAL_OR_KEYWORD for own in parameters) == 1
