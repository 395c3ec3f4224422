"""Turns what users give as `--policy` into a policy."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from delaybench import config, content
from delaybench.control.adapter import PolicyAdapter
from delaybench.control.policy import Policy, PolicySpec, spec_of
from delaybench.errors import USE_WHOLE, DelaybenchError, explain_missing_packages
from delaybench.files import file_digest
from delaybench.imports import import_policy
from delaybench.remote.options import RemoteOptions, is_server

_FACTORY = re.compile(r"[\w.]+:[^\W\d]\w*")


@dataclass(frozen=True, kw_only=True)
class PolicyFacts:
    """What an experiment must know of a policy, in whichever process that runs."""

    spec: PolicySpec
    digest: str | None  # of a checkpoint
    trained: dict[str, Any] | None  # a checkpoint's record
    identity: str  # what a server says that it serves

    @staticmethod
    def of(policy: Policy, checkpoint: Path | None) -> "PolicyFacts":
        return PolicyFacts(
            spec=spec_of(policy),
            digest=checkpoint_digest(checkpoint) if checkpoint else None,
            trained=getattr(policy, "record", None) if checkpoint else None,
            identity=str(getattr(policy, "identity", "")),
        )


@dataclass(frozen=True)
class PolicySource:
    """Where a policy comes from: a checkpoint, an object, or else the factory or the server that `name` gives."""

    name: str  # as the user gave it
    checkpoint: Path | None = None  # a file, or a LeRobot folder
    given: Any = None  # the policy itself

    @property
    def is_server(self) -> bool:
        return is_server(self.name)

    @property
    def module(self) -> ModuleType | None:
        """That of a factory, once it has been loaded."""
        return sys.modules.get(self.name.partition(":")[0]) if _FACTORY.fullmatch(self.name) else None

    def load(
        self,
        remote: RemoteOptions | None = None,
        *,
        timed: bool = False,
        joints: tuple[str, ...] = (),
        device: str = "cpu",
    ) -> Any:
        """A `timed` one answers a request at a time on the wall clock. `joints` are for a server that names none."""
        if self.given is not None:
            return self.given
        if _FACTORY.fullmatch(self.name):
            return import_policy(self.name)
        if self.checkpoint is None:
            from delaybench.remote.client import RemotePolicy

            return RemotePolicy(self.name, remote, joints)
        if self.checkpoint.is_dir():
            from delaybench.bench.lerobot_checkpoint import LeRobotCheckpoint

            return LeRobotCheckpoint(self.checkpoint, device, timed=timed)
        from delaybench.learning.policy import FlowPolicy

        policy = FlowPolicy.load(self.checkpoint, device)
        if timed:  # padding would only slow it
            policy.group = 1
        return policy


def checkpoint_path(source: str) -> Path | None:
    """The file or the LeRobot folder that `source` names, or None for a server or a factory."""
    if is_server(source) or _FACTORY.fullmatch(source):
        return None
    forms = "A policy is a checkpoint, module:factory (no .py, no slashes) or ws://host:port."
    if source.endswith(".py"):
        raise DelaybenchError(f"'{source}' is a Python file. {forms}")
    built_in = source.lower() in map(str.lower, content.CHECKPOINTS.names())
    if source and not built_in and (folder := Path(source).expanduser()).is_dir():
        return _lerobot_folder(folder)
    try:
        return content.CHECKPOINTS.find(source)
    except DelaybenchError as error:
        if not content.CHECKPOINTS.names():
            raise DelaybenchError(f"'{source}' is not a file, and no checkpoints are built in. {USE_WHOLE}") from None
        raise DelaybenchError(f"{error} {forms}") from None


@explain_missing_packages()
def load_policy(source: str, remote: RemoteOptions | None = None, *, plain: bool = False, **options: Any) -> Policy:
    """A checkpoint's name or path, LeRobot's too, `module:factory`, or `ws://host:port`, to which `remote` applies.

    With `plain`, any policy that `Runtime` takes will do, in place of the factory or from it.
    """
    policy = PolicySource(source, checkpoint_path(source)).load(remote, **options)
    if not plain and not PolicyAdapter(policy, batched=True).spec:
        raise DelaybenchError(f"'{source}' returned a {type(policy).__name__} with no predict(request) method.")
    return policy


def _lerobot_folder(given: Path) -> Path:
    """The model's own folder, also from that of a training run or of one of its steps."""
    for inside in "", "pretrained_model", "checkpoints/last/pretrained_model":
        if (given / inside / "config.json").is_file():
            return given / inside
    raise DelaybenchError(
        f"{given} is a folder with no config.json. Give a .safetensors file, or a LeRobot checkpoint's folder, "
        "usually named pretrained_model."
    )


def checkpoint_digest(checkpoint: Path) -> str:
    """Of a folder, what decides its chunks: the config, the weights and the processors."""
    if not checkpoint.is_dir():
        return file_digest(checkpoint)
    parts = [path for pattern in ("config.json", "*.safetensors", "policy_*.json") for path in checkpoint.glob(pattern)]
    return config.digest({path.name: file_digest(path) for path in sorted(parts)})
