"""Imports the `module:name` that a user gives, or that another package adds."""

import functools
import pkgutil
import sys
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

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
