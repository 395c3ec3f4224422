"""Turns a suite's results into entry files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from delaybench import config
from delaybench.bench.leaderboard.entry import Cell, Entry, Header, entry_path, trained_for, write_entry
from delaybench.bench.stages import OwnPolicy
from delaybench.bench.storage import Result
from delaybench.bench.suite import Suite
from delaybench.errors import DelaybenchError
from delaybench.methods.loading import method_name

_RECORDED = "A checkpoint records the delays that it was trained for. Leave --trained-for out."


@dataclass(frozen=True, kw_only=True)
class Submission:
    folder: Path
    suite_name: str
    name: str | None = None  # for the only method; else each goes by its own
    trained_for: str | None = None  # for a policy that is not a checkpoint
    about: str = ""
    training: str | None = None  # the suite's digest of it, unless the policy is the user's own

    def require_complete(self, suite: Suite, own: OwnPolicy | None) -> None:
        """Before the run, so that no hours are spent on an entry that cannot be written."""
        if self.name and len(suite.methods) > 1:
            raise DelaybenchError("--name is for one entry. Give one --method with it.")
        if own and not suite.outside_policy:
            self._require_described(suite, own)
        elif self.trained_for and not suite.outside_policy:
            raise DelaybenchError(_RECORDED)
        for method in suite.methods:
            entry_path(self.folder, self.suite_name, self._header(method_name(method), "").name)

    def _require_described(self, suite: Suite, own: OwnPolicy) -> None:
        if not self.name:
            raise DelaybenchError("An entry of your own policy needs a name. Give --name.")
        if len(suite.training_seed) > 1 and not suite.distinct_scenes:
            raise DelaybenchError(f"'{self.suite_name}' compares training seeds, so it takes no entry of one --policy.")
        recorded = own.is_checkpoint(suite.tasks[0]) and Path(own.of(suite.tasks[0])).is_file()
        if recorded and self.trained_for:
            raise DelaybenchError(_RECORDED)
        if not recorded and not (self.trained_for or "").strip():
            raise DelaybenchError("Say which delays your policy was trained for, such as --trained-for 'no delay'.")

    def write(self, results: Sequence[Result]) -> list[Path]:
        by_method: dict[str, list[Cell]] = {}
        for result in results:
            by_method.setdefault(result.manifest.conditions.method, []).append(Cell.of(result))
        paths = []
        for method, cells in by_method.items():
            header = self._header(method, trained_for(cells))
            paths.append(entry_path(self.folder, self.suite_name, header.name))
            write_entry(paths[-1], Entry(header, cells))
        return paths

    def _header(self, method: str, recorded: str) -> Header:
        fields = {"name": self.name or method, "trained_for": self.trained_for or recorded, "about": self.about}
        return config.parse(Header, fields | {"suite": self.suite_name, "training": self.training}, "the entry")
