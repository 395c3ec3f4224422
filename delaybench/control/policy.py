"""What a policy is to the core: it turns a request into a chunk, and sees nothing else."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Protocol

import numpy as np

from delaybench.errors import DelaybenchError

HORIZON = 50

# `agent_pos` (batch, joints), and `environment_state` (batch, n) or
# `pixels`, a map from camera name to (batch, height, width, 3) uint8.
Observation = dict[str, Any]


def map_arrays(function: Callable[..., Any], *trees: Any) -> Any:
    """Apply `function` across the matching arrays of equally nested dictionaries."""
    if isinstance(trees[0], Mapping):
        return {key: map_arrays(function, *(tree[key] for tree in trees)) for key in trees[0]}
    return function(*trees)


@dataclass(frozen=True, kw_only=True)
class Request:
    """A batch of requests for a chunk. Entry i of each reply belongs to tick `step` + i."""

    observation: Observation
    step: np.ndarray  # (batch,) the tick of each request
    prompt: np.ndarray  # (batch,) str
    # (batch, H, joints) absolute commands. The first `prefix_length` are committed, and will be sent
    # whatever the reply says. The rest repeat the last of them, or the present pose if there is none.
    prefix: np.ndarray
    prefix_length: np.ndarray  # (batch,)
    seed: np.ndarray  # (batch,) uint64: draw noise from it, and results repeat in any batch
    # Name → (batch, ...), for a sampler or an objective that reads more. docs/reference/formats.md has the names.
    hints: Mapping[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.step)

    def take(self, rows: Sequence[int] | np.ndarray) -> "Request":
        """A copy that holds only `rows`."""
        return _combine(lambda array: array[np.asarray(rows)], self)

    @staticmethod
    def join(requests: Sequence["Request"]) -> "Request":
        return _combine(lambda *arrays: np.concatenate(arrays), *requests)


def _combine(function: Callable[..., np.ndarray], *requests: Request) -> Request:
    names = [own.name for own in fields(Request)]
    return Request(**{name: map_arrays(function, *(getattr(r, name) for r in requests)) for name in names})


@dataclass(frozen=True, kw_only=True)
class PolicySpec:
    """What a policy needs and offers. A policy may declare it as its `spec` attribute.

    A rate, joints or cameras that it leaves out are the robot's.
    """

    horizon: int = HORIZON
    dt_s: float | None = None
    joints: tuple[str, ...] = ()
    obs: str | None = None  # "state", "pixels", or "joints" for `agent_pos` alone; None takes what is offered
    cameras: tuple[str, ...] | None = None  # read when `obs` is "pixels"
    image_size: tuple[int, int] = (96, 96)  # height, width
    takes_prefix: bool = True
    history: int = 0  # how many earlier ticks' observations it needs, as the hint "history"
    flow: str | None = None  # of a checkpoint: the objective that trained it, or "" for the plain one
    trained_ticks: tuple[int, int] | None = None  # the shortest and the longest delay that it can be asked to bridge
    words: tuple[str, ...] = ()  # if any, its prompt must hold one of them
    task: str | None = None  # the task whose `environment_state` it reads, if only one


def with_horizon(spec: PolicySpec, horizon: int | None, source: str) -> PolicySpec:
    """`spec` with the H that the user gave, which a checkpoint's own must equal."""
    if spec.flow is not None and horizon not in (None, spec.horizon):
        raise DelaybenchError(f"The policy '{source}' has a horizon of {spec.horizon}. Leave --horizon out.")
    return replace(spec, horizon=horizon or spec.horizon)


class Policy(Protocol):
    def predict(self, request: Request) -> Any:
        """(batch, H, joints) absolute commands, as an array or anything that converts to one."""


@dataclass(frozen=True, kw_only=True)
class Glance:
    """What a corrector is given of one episode, beside its observation."""

    planned: np.ndarray  # (H, joints) the commands from this tick on, before any correction
    entry: int  # of the first of them, in its chunk
    time: float  # in ticks
    memory: deque[tuple[float, np.ndarray]]  # the corrector's own notes, by time; empty as an episode starts


class Corrector(Protocol):
    """Runs inside the control loop, at every tick, for methods that correct commands as they are sent."""

    def correct(self, observation: Observation, prompts: np.ndarray, glances: Sequence[Glance]) -> np.ndarray:
        """(batch, n, joints) offsets to the first n planned commands, in the light of `observation`."""


def spec_of(policy: Policy) -> PolicySpec:
    spec = getattr(policy, "spec", None)
    return spec if isinstance(spec, PolicySpec) else PolicySpec()


def as_chunks(reply: Any) -> np.ndarray:
    """A policy's reply as a float array, also if it is a torch tensor."""
    return np.array(reply.detach().cpu().double().numpy() if hasattr(reply, "detach") else reply, float)


def checked_chunk(chunk: np.ndarray) -> np.ndarray | str:
    """`chunk`, or why it must not reach a robot. The bound also keeps the squares in the metrics finite."""
    return chunk if (np.abs(chunk) < 1e12).all() else "the policy returned NaN or infinity"


def raised(error: BaseException) -> str:
    return f"the policy raised {type(error).__name__}: {error}"


def predict_each(policy: Policy, request: Request) -> list[np.ndarray | str]:
    """Each row's (H, joints) chunk, or a message that says why it has none.

    A batch that fails is asked again row by row, so that a fault costs only its own episode.
    """
    try:
        chunks = as_chunks(policy.predict(request.take(range(len(request)))))
    except (Exception, SystemExit) as error:
        fault = raised(error)
        if isinstance(error, KeyError) and error.args == ("pixels",):
            fault += " (pass --obs pixels to give it images)"
    else:
        if chunks.shape == request.prefix.shape:
            return list(map(checked_chunk, chunks))
        fault = f"the policy returned shape {chunks.shape}, not {request.prefix.shape}: batch, --horizon, joints"
    if len(request) == 1:
        return [fault]
    return [predict_each(policy, request.take([row]))[0] for row in range(len(request))]


def padded_groups(rows: int, size: int) -> list[np.ndarray]:
    """The indices of `rows` in groups of exactly `size`. The last is filled up with the last row."""
    return [np.minimum(start + np.arange(size), rows - 1) for start in range(0, rows, size)]
