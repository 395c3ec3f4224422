"""LeRobot's plugins. The distributions in plugins/ call `register` when one of its commands starts."""

import importlib
import logging

from delaybench.errors import DelaybenchError
from delaybench.remote.lerobot_chunks import require_fitting_lerobot


def register(plugin: str) -> None:
    """Make "strategy" or "environment" known to LeRobot. Another version of it goes on working, without them."""
    try:
        require_fitting_lerobot()
    except DelaybenchError as error:
        logging.getLogger("delaybench").warning("delaybench's %s plugin is off. %s", plugin, error)
    else:
        importlib.import_module(f"{__name__}.{plugin}")
