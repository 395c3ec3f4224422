"""Options that several commands share."""

import json
import re
from collections import Counter
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from delaybench import config
from delaybench.envs.options import EnvOptions
from delaybench.errors import DelaybenchError
from delaybench.remote.options import RemoteOptions, is_server
from delaybench.seeding import MAX_SEED
from delaybench.workers import available_cores

TaskOption = Annotated[str, typer.Option(help="A built-in task (see `delaybench list`), or a task file.")]
PolicyOption = Annotated[str, typer.Option(help="A checkpoint, ws://host:port, or module:factory.")]
MethodOption = Annotated[str, typer.Option(help="A built-in method, or a recipe file.")]
DelaysOption = Annotated[str, typer.Option(help="A built-in delay profile, a profile file, or a latency in ms.")]
SeedOption = Annotated[int, typer.Option(min=0, max=MAX_SEED)]
WorkersOption = Annotated[int, typer.Option(min=1, max=1024, help="Cores to use. Results do not depend on it.")]
DeviceOption = Annotated[
    str | None,
    typer.Option(help="Run the networks on this torch device, such as cuda. Results then differ by rounding."),
]
ExecutionHorizonOption = Annotated[int | None, typer.Option(help="s, the ticks between requests (45; 15 for smooth).")]
HorizonOption = Annotated[int | None, typer.Option(help="H, the length of your policy's chunks (50).")]
ObsOption = Annotated[str | None, typer.Option(help="state or pixels, for a policy that does not say (state).")]
_GYMNASIUM = "A Gymnasium environment as the task"
StateOption = Annotated[
    str | None,
    typer.Option(help="Where it observes the joints: KEY, 0:2 or KEY[0:2] (agent_pos).", rich_help_panel=_GYMNASIUM),
]
RateOption = Annotated[
    float | None, typer.Option(help="Its steps a second (its render_fps).", rich_help_panel=_GYMNASIUM)
]
JointsOption = Annotated[
    str | None, typer.Option(help="Names, with commas. Grippers' are left out of the jerk.", rich_help_panel=_GYMNASIUM)
]
EnvOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KEY=VALUE", help="A keyword for gymnasium.make. Repeat it for more.", rich_help_panel=_GYMNASIUM
    ),
]

CORES = available_cores()


class Commands(TyperGroup):
    """Refuses an option that is given twice and takes one value, of which the parser would keep only the last."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        _require_each_once(ctx, name, command, rest)
        return name, command, rest


def _require_each_once(parent: Any, name: str | None, command: Any, args: list[str]) -> None:
    if isinstance(command, TyperGroup):
        if args and (inner := command.get_command(parent, args[0])):
            _require_each_once(parent, args[0], inner, args[1:])
    elif command is not None:
        context = command.context_class(command, parent=parent, info_name=name, resilient_parsing=True)
        for option, count in Counter(command.make_parser(context).parse_args(list(args))[2]).items():
            if count > 1 and not (option.multiple or option.is_flag):
                raise DelaybenchError(
                    f"{option.opts[0]} is given {count} times, and `{name}` takes it once. Run it once for each value."
                )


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


def env_options(state: str | None, rate: float | None, joints: str | None, env: list[str] | None) -> EnvOptions | None:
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
        EnvOptions, {"state": state, "rate_hz": rate, "joints": names, "keywords": keywords}, "options"
    )
    return None if given == EnvOptions() else given


def parse_image_size(text: str) -> tuple[int, int]:
    """'224' or '480x640' as (height, width)."""
    match = re.fullmatch(r"\s*(\d{1,6})\s*(?:[xX×,]\s*(\d{1,6})\s*)?", text)
    if not match:
        raise DelaybenchError(f"'{text}' is no image size. Give HEIGHTxWIDTH, such as 224x224 or 480x640.")
    return int(match[1]), int(match[2] or match[1])
