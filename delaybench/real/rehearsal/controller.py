"""A process that serves one `trossen-arm-sim` controller on a free loopback address, which it prints.

Its argument is a journal: a JSON line for each change in what the arm is told, stamped on the monotonic
clock. SIGUSR1 makes it report a hardware error, and SIGUSR2 jams or frees the arm.
It ends when its standard input closes.
"""

import json
import logging
import random
import signal
import sys
import time
from pathlib import Path
from typing import Any, TextIO

from trossen_arm_sim import TrossenArmSimServer, WidowXSim
from trossen_arm_sim.protocol import ErrorState, Mode

_JOURNAL_PERIOD_S = 0.01
# Its own 0.2 ms takes most of a core. This is still inside the driver's 1 ms wait for an answer.
_CYCLE_PERIOD_S = 0.0008


class _Journalled(WidowXSim):
    def __init__(self, journal: TextIO) -> None:
        super().__init__()
        self._journal, self.jammed = journal, False
        self._last: dict[str, Any] = {"time_s": 0.0, "braked": True, "goal": None}

    def apply_joint_commands(self, modes: list[Mode], positions: list[float]) -> None:
        if not self.jammed:
            super().apply_joint_commands(modes, positions)
        now_s, braked, last = time.monotonic(), all(mode == Mode.IDLE for mode in modes), self._last
        goal = None if braked else positions
        if braked != last["braked"] or (goal != last["goal"] and now_s > last["time_s"] + _JOURNAL_PERIOD_S):
            self._last = {"time_s": now_s, "braked": braked, "goal": goal}
            print(json.dumps(self._last), file=self._journal, flush=True)


def _listen(arm: WidowXSim) -> TrossenArmSimServer:
    """The ports are fixed, so each controller needs an address of its own."""
    for host in random.sample(range(2, 255), 20):
        server = TrossenArmSimServer(arm, host=f"127.0.0.{host}")
        server.CYCLE_PERIOD_S = _CYCLE_PERIOD_S
        try:
            server.start()
        except OSError:
            server.stop()
        else:
            return server
    sys.exit("No free address in 127.0.0.x for ports 50000 and 50001.")


def main(journal_path: Path) -> None:
    logging.disable()
    with journal_path.open("w", encoding="utf-8") as journal:
        arm = _Journalled(journal)
        arm.start()
        server = _listen(arm)
        signal.signal(signal.SIGUSR1, lambda *_: server.fault(ErrorState.JOINT_OVERHEATED, "a rehearsed fault"))
        signal.signal(signal.SIGUSR2, lambda *_: setattr(arm, "jammed", not arm.jammed))
        print(server.host, flush=True)
        sys.stdin.read()
        arm.stop()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
