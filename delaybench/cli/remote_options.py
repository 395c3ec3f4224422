"""The options of every command that takes `--policy ws://...`."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, cast

from delaybench.cli.help import option
from delaybench.cli.options import parse_image_size
from delaybench.remote.options import ChannelOrder, RemoteOptions, Resize

_DEFAULT = RemoteOptions()
_SERVER = "For a policy server"


def _parse_cameras(text: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(text.lower().replace(",", " ").split()))
    return () if names == ("none",) else names


def _remote_options(
    *,
    reply_timeout: Annotated[
        float, option("SECONDS", "How long a server or a factory may take to reply.", section=_SERVER)
    ] = _DEFAULT.reply_timeout_s,
    first_timeout: Annotated[
        float, option("SECONDS", "How long its first reply may take.", section=_SERVER)
    ] = _DEFAULT.first_timeout_s,
    remote_image_size: Annotated[
        str | None,
        option(
            "HxW", "The size of the images sent.", "--image-size", section=_SERVER, default="the server's, or 224x224"
        ),
    ] = None,
    resize: Annotated[
        str | None,
        option(
            "HOW",
            "Whether to pad images with black bars or stretch them.",
            section=_SERVER,
            default="stretch to a size that the server announces, or else pad",
        ),
    ] = None,
    channel_order: Annotated[
        str, option("ORDER", "The order of the images' colours: rgb or bgr.", section=_SERVER)
    ] = _DEFAULT.channel_order,
    remote_cameras: Annotated[
        str | None,
        option("A,B", "The cameras to send, or none.", section=_SERVER, default="the high and wrist cameras"),
    ] = None,
) -> RemoteOptions:
    return RemoteOptions(
        reply_timeout_s=reply_timeout,
        first_timeout_s=first_timeout,
        image_size=None if remote_image_size is None else parse_image_size(remote_image_size),
        resize=None if resize is None else cast(Resize, resize.lower()),
        channel_order=cast(ChannelOrder, channel_order.lower()),
        cameras=None if remote_cameras is None else _parse_cameras(remote_cameras),
    )


def with_remote_options(command: Callable[..., None]) -> Callable[..., None]:
    """Put the flags in place of a command's keyword `remote: RemoteOptions`, and fill it from them."""
    flags = inspect.signature(_remote_options).parameters
    own = inspect.signature(command, eval_str=True).parameters

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        remote = _remote_options(**{name: values.pop(name) for name in flags})
        command(**values, remote=remote)

    parameters = [*(parameter for name, parameter in own.items() if name != "remote"), *flags.values()]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
