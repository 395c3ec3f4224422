"""`delaybench view`."""

from pathlib import Path
from typing import Annotated

from delaybench.cli import options
from delaybench.cli.help import argument, flag, option
from delaybench.errors import DelaybenchError


def view(
    what: Annotated[str, argument("WHAT", "A task, to watch its scripted expert; or a result folder or trace file.")],
    episode: Annotated[int, option("N", "The number of the episode.", min=0)] = 0,
    delays: options.DelaysOption = "trossen",
    out: Annotated[Path | None, option("FILE", "Write an .mp4 or .gif video, and open no window.")] = None,
    dm: Annotated[bool, flag("--dm", "Open the task in dm_control's viewer.")] = False,
) -> None:
    """Watch a task or a recorded episode, in a window or as a video.

    Examples:
        delaybench view Handover
        delaybench view runs/slow --episode 3 --out slow.mp4
    """
    from delaybench.bench.report import replay, video, window

    if dm:
        window.show_in_dm_control(what, delays)
        return
    if out and out.suffix.lower() not in (".mp4", ".gif"):
        raise DelaybenchError(f"{out}: give --out a name that ends in .mp4 or .gif.")
    if out and out.exists():
        raise DelaybenchError(f"{out} exists already. Give another --out, or delete it.")
    if Path(what).is_dir() or what.endswith(".parquet"):
        shown = replay.of_recording(Path(what), episode)
    else:
        shown = replay.of_expert(what, delays, episode)
    if out:
        video.write_video([shown], out)
        print(f"The video is {out}")
    else:
        window.show(shown)
