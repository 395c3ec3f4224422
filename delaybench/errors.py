"""The errors that users can mend."""

import difflib
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# What to do about each missing module. The whole install and the light one share their files, so no advice may put
# one on top of the other. Neither is on PyPI, so a command names one only where it must be installed already.
_ADD_LOGS = "Run: pip install 'delaybench-runtime[logs]'"
USE_WHOLE = (
    "For the whole of delaybench, on Python 3.11 or later, run `pip uninstall delaybench-runtime`, "
    "and then `pip install SOURCE` with delaybench's clone, wheel or git URL."
)
_MODULES_BY_ADVICE = {
    _ADD_LOGS: (
        "h5py jinja2 markupsafe matplotlib msgpack pandas PIL pyarrow pydantic pydantic_core rich scipy tomli tomli_w "
        "typer websockets"
    ),
    USE_WHOLE: "filelock gymnasium imageio imageio_ffmpeg mujoco safetensors torch",
    "Source your ROS 2 distribution's setup.bash, and use the Python that it was built for.": (
        "rcl_interfaces rclpy sensor_msgs std_msgs std_srvs trajectory_msgs"
    ),
    "Run: pip install 'action-lipo>=0.2' 'ruckig>=0.12'": "action_lipo ruckig",
    "Run: pip install 'dm-control>=1.0.54'": "dm_control dm_env",
    "Run: pip install 'huggingface-hub>=0.23'": "huggingface_hub",
    "Run: pip install 'ray>=2.40'": "ray",
    "Run: pip install 'rerun-sdk>=0.26'": "rerun",
    "Run: pip install 'rosbags>=0.11'": "rosbags",
    "Run: pip install 'trossen-arm>=1.9.3' 'pyrealsense2'": "pyrealsense2 trossen_arm",
    "Run: pip install 'trossen-arm>=1.9.3' 'pyrealsense2' 'trossen-arm-sim>=0.2.3'": "trossen_arm_sim",
}
_ADVICE = {module: advice for advice, modules in _MODULES_BY_ADVICE.items() for module in modules.split()}
_CHANGED_IN_3_11 = ("datetime", "tomllib", "typing")  # the simulator's code imports from these what 3.10 lacks


class DelaybenchError(Exception):
    """Bad input or a missing requirement. The message names the cause and the mend."""


class PolicyError(DelaybenchError):
    """The policy raised, hung, or gave what no robot may get. The commands have come to rest."""


def choices(given: str, valid: Iterable[str]) -> str:
    """A sentence that lists the valid names and suggests the one nearest to `given`."""
    names = list(valid)
    nearest = difflib.get_close_matches(given, names, n=1)
    hint = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return f"{hint}Choose from: {', '.join(names)}."


def printable(text: str) -> str:
    """`text` with all that a terminal could act on, line breaks aside, spelt out as escapes."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


class MissingPackageError(DelaybenchError, ImportError):
    """An optional package is needed, and is not installed."""


def missing_package(module: str) -> MissingPackageError:
    """The error for a top-level module that is not installed, which says in one line how to get it."""
    return MissingPackageError(f"This needs {module}, which is not installed. {_ADVICE[module]}")


@contextmanager
def explain_missing_packages() -> Iterator[None]:
    """Turn the failed import of a package that delaybench uses into a `MissingPackageError`. Also a decorator."""
    try:
        yield
    except ImportError as error:
        module = (error.name or "").partition(".")[0]
        if isinstance(error, ModuleNotFoundError) and module in _ADVICE:
            raise missing_package(module) from None
        if module in _CHANGED_IN_3_11 and sys.version_info < (3, 11):
            raise MissingPackageError(f"This does not run on Python 3.10. {USE_WHOLE}") from None
        raise
