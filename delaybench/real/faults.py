"""Why the arms were stopped. A cause is also the `outcome` of the trace that it cut short."""

import importlib
from types import ModuleType

from delaybench.analysis.trace import Trace
from delaybench.errors import DelaybenchError, missing_package

ARM_FROZEN = "arm_frozen"
ARM_LOST = "arm_lost"
ARM_BLOCKED = "arm_blocked"
CAMERA_STALLED = "camera_stalled"
LOOP_STALLED = "loop_stalled"
INTERRUPTED = "interrupted"
CRASHED = "crashed"


class Stopped(DelaybenchError):
    """A fault or a signal that stops both arms."""

    def __init__(self, cause: str, message: str, *, signal: int | None = None) -> None:
        super().__init__(message)
        self.cause, self.signal = cause, signal
        self.trace: Trace | None = None  # of the episode that it cut short


def require(module: str) -> ModuleType:
    """Import one of the optional hardware libraries."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise missing_package(module) from None
    except ImportError as error:
        mend = "Install it again."
        if "libusb" in str(error):
            mend = "Install the system library libusb-1.0 (Debian and Ubuntu: apt install libusb-1.0-0)."
        raise DelaybenchError(f"{module} cannot be imported ({error}). {mend}") from None
