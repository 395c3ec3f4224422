"""Options that several commands share."""

import json
import re
from typing import Annotated

from delaybench import config
from delaybench.cli.help import option
from delaybench.envs.options import EnvOptions
from delaybench.errors import DelaybenchError
from delaybench.remote.options import RemoteOptions, is_server
from delaybench.seeding import MAX_SEED
from delaybench.workers import available_cores

METHOD_SECTION = "To tune the method"
_GYMNASIUM = "For a Gymnasium environment as the task"

TaskOption = Annotated[str, option("NAME", "A built-in task (see `delaybench list tasks`) or a task file.")]
DelaysOption = Annotated[
    str, option("PROFILE", "A built-in delay profile, a profile file, or an inference latency in ms.")
]
SeedOption = Annotated[int, option("N", "The random seed.", min=0, max=MAX_SEED)]
WorkersOption = Annotated[
    int, option("N", "How many cores to use. Results do not depend on it.", default="all", min=1, max=1024)
]
DeviceOption = Annotated[
    str | None, option("NAME", "Run the networks on this torch device, such as cuda. Results then differ by rounding.")
]
ExecutionHorizonOption = Annotated[
    int | None,
    option(
        "TICKS",
        "The number of ticks from one request for a chunk to the next.",
        section=METHOD_SECTION,
        default="the method's own, which is 3 for smooth and 45 for most others",
    ),
]
DelayTicksOption = Annotated[
    int | None,
    option(
        "TICKS",
        "The prefix length: how many actions of the old chunk a new one must continue.",
        section=METHOD_SECTION,
        default="what the delay profile calls for",
    ),
]
HorizonOption = Annotated[
    int | None, option("TICKS", "The chunk length of a policy that does not declare it.", default="50")
]
ObsOption = Annotated[
    str | None, option("KIND", "What a policy that does not declare it observes: state or pixels.", default="state")
]
StateOption = Annotated[
    str | None,
    option(
        "WHERE",
        "Where its observation holds the joint positions, as KEY, 0:2 or KEY[0:2].",
        section=_GYMNASIUM,
        default="agent_pos",
    ),
]
ActionsOption = Annotated[
    str | None,
    option(
        "TEXT",
        "What its actions are: a preset such as metaworld, or groups such as 'velocities:7, gripper'.",
        section=_GYMNASIUM,
        default="positions",
    ),
]
RateOption = Annotated[float | None, option("HZ", "Its control rate.", section=_GYMNASIUM, default="its render_fps")]
JointsOption = Annotated[
    str | None,
    option("A,B,C", "The names of its joints. Those named as grippers are left out of the jerk.", section=_GYMNASIUM),
]
EnvOption = Annotated[
    list[str] | None, option("KEY=VALUE", "A keyword for gymnasium.make. Repeat it for more.", section=_GYMNASIUM)
]

CORES = available_cores()


def require_used(reason: str, **given: object) -> None:
    """Refuse those of these options that are set, since nothing would read them."""
    if flags := [f"--{name.replace('_', '-')}" for name, value in given.items() if value not in (None, False, "")]:
        raise DelaybenchError(f"{' and '.join(flags)} would have no effect {reason}.")


def require_server_for(remote: RemoteOptions, policy: str | None) -> None:
    if not (policy and is_server(policy)):
        require_used(
            "on a policy that is not a ws:// server",
            image_size=remote.image_size,
            resize=remote.resize,
            channel_order=remote.channel_order != RemoteOptions.channel_order,
            remote_cameras=remote.cameras,
        )


def env_options(
    actions: str | None, state: str | None, rate: float | None, joints: str | None, env: list[str] | None
) -> EnvOptions | None:
    keywords = {}
    for pair in env or ():
        key, equals, text = pair.partition("=")
        if not equals:
            raise DelaybenchError(f"--env {pair}: give KEY=VALUE, such as obs_type=pixels_agent_pos.")
        try:
            keywords[key.strip()] = json.loads(text.lower() if text in ("True", "False") else text)
        except ValueError:
            keywords[key.strip()] = text
    names = None if joints is None else [name.strip() for name in joints.split(",")]
    given = config.parse(
        EnvOptions,
        {"actions": actions, "state": state, "rate_hz": rate, "joints": names, "keywords": keywords},
        "options",
    )
    return None if given == EnvOptions() else given


def parse_image_size(text: str) -> tuple[int, int]:
    """'224' or '480x640' as (height, width)."""
    match = re.fullmatch(r"\s*(\d{1,6})\s*(?:[xX×,]\s*(\d{1,6})\s*)?", text)
    if not match:
        raise DelaybenchError(f"'{text}' is no image size. Give HEIGHTxWIDTH, such as 224x224 or 480x640.")
    return int(match[1]), int(match[2] or match[1])
