"""Starts two simulated controllers, makes a camera recording, and writes the rig file that joins them."""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import tomli_w

from delaybench import files
from delaybench.errors import DelaybenchError, missing_package
from delaybench.real.rehearsal.recording import make_recording
from delaybench.rig import CAMERAS, SIDES


class Controller:
    def __init__(self, journal_path: Path) -> None:
        self._journal_path = journal_path
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "delaybench.real.rehearsal.controller", str(journal_path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # Ctrl-C does not reach a real controller either
        )

    @cached_property
    def address(self) -> str:
        """Waits until it listens."""
        assert self.process.stdout
        if not (address := self.process.stdout.readline().strip()):
            raise DelaybenchError("The simulated controller did not start; its message is above.")
        return address

    def journal(self, since_s: float = 0.0) -> list[dict[str, Any]]:
        """What the arm was told: `time_s` on the monotonic clock, `braked`, and else its `goal`."""
        lines = self._journal_path.read_text(encoding="utf-8").split("\n")[:-1]
        return [entry for entry in map(json.loads, lines) if entry["time_s"] >= since_s]

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


class SimulatedRig:
    def __init__(self, folder: Path, stack: ExitStack, image_size: tuple[int, int]) -> None:
        self.path = folder / "rig.toml"
        self._folder, self._stack, self._image_size = folder, stack, image_size
        self._table: dict[str, Any] = {}
        self.controllers: dict[str, Controller] = {}

    def revive(self) -> None:
        """Start each controller that is not running, and bring the rig file up to date."""
        for side in SIDES:
            if side not in self.controllers or self.controllers[side].process.poll() is not None:
                controller = Controller(self._folder / f"{side}-controller.jsonl")
                self.controllers[side] = self._stack.enter_context(closing(controller))
        self._write()

    def configure(
        self, cameras: Sequence[str] = CAMERAS, arms: dict[str, Any] | None = None, **tables: dict[str, Any]
    ) -> None:
        """Rewrite the rig file. `arms` holds keys for both; `tables` are `motion` and `timeouts`."""
        height, width = self._image_size
        camera = {"recording": "camera.db3", "height": height, "width": width}
        self._table = {
            **dict.fromkeys(SIDES, arms or {}),
            "cameras": dict.fromkeys(cameras, camera),
            **tables,
        }
        self.revive()

    def _write(self) -> None:
        arms = {side: self._table[side] | {"address": c.address} for side, c in self.controllers.items()}
        files.write_text(self.path, tomli_w.dumps({"version": 2, **self._table, **arms}))


@contextmanager
def simulated_rig(folder: Path, *, image_size: tuple[int, int] = (120, 160), **settings: Any) -> Iterator[SimulatedRig]:
    """A running rig on loopback, with its files in `folder`. `settings` go to `SimulatedRig.configure`."""
    if not find_spec("trossen_arm_sim"):
        raise missing_package("trossen_arm_sim")
    folder.mkdir(parents=True, exist_ok=True)
    make_recording(folder / "camera.db3", *image_size)
    with ExitStack() as stack:
        rig = SimulatedRig(folder, stack, image_size)
        rig.configure(**settings)
        yield rig
