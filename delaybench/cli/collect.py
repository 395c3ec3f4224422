"""`delaybench collect`."""

from pathlib import Path
from typing import Annotated, Literal

from delaybench.bench.testbeds import TROSSEN
from delaybench.cli import options
from delaybench.cli.help import option
from delaybench.cli.output import JsonFlag, print_json
from delaybench.errors import DelaybenchError


def collect(
    task: options.TaskOption,
    out: Annotated[Path, option("PATH", "A .safetensors file, or a new folder for --format lerobot.")],
    episodes: Annotated[int, option("N", "How many episodes the expert attempts.")] = 600,
    delays: options.DelaysOption = "trossen",
    seed: options.SeedOption = 0,
    obs: Annotated[
        Literal["state", "pixels"] | None,
        option("KIND", "What to record: state or pixels.", default="state, or pixels for --format lerobot"),
    ] = None,
    cameras: Annotated[str, option("A,B", "The cameras to record.", default="all four")] = ",".join(TROSSEN.cameras),
    image_size: Annotated[str, option("HxW", "The size of their images.")] = "64x64",
    stray: Annotated[
        float | None,
        option(
            "METRES",
            "How far the expert wanders off a moving target, which teaches a policy to recover.",
            default="0.015",
            min=0,
            max=0.1,
        ),
    ] = None,
    format: Annotated[
        Literal["delaybench", "lerobot"],
        option("NAME", "Write a delaybench file, or a lerobot dataset of version 3.0."),
    ] = "delaybench",
    workers: options.WorkersOption = options.CORES,
    json: JsonFlag = False,
) -> None:
    """Record scripted demonstrations of a simulated task.

    The arms lag and the camera frames are old, as the delay profile says. Only the successes are kept.

    Examples:
        delaybench collect --task Handover --out handover.safetensors
        delaybench collect --task Handover --episodes 50 --format lerobot --out handover
    """
    from delaybench.bench import collect as stage

    collection = stage.Collection(
        task=task,
        delays=delays,
        episodes=episodes,
        seed=seed,
        obs=obs or ("pixels" if format == "lerobot" else "state"),
        cameras=tuple(dict.fromkeys(cameras.replace(",", " ").split())),
        image_size=options.parse_image_size(image_size),
        stray_m=stage.STRAY_M if stray is None else stray,
    )
    if format == "lerobot":
        from delaybench.learning.datasets.lerobot_export import export_lerobot

        if out.is_file() or any(out.glob("*")):
            raise DelaybenchError(f"{out} exists already. Give a new folder as --out.")
        demonstrations = stage.collect(collection, workers)
        export_lerobot(demonstrations, out, TROSSEN)
        source = demonstrations.source
    else:
        source = stage.collect_to_file(collection, out, workers)
    if json:
        print_json({"out": str(out), "attempts": source["attempts"], "successes": source["successes"]})
    else:
        print(f"{out}: {source['successes']} scripted demonstrations, the successes of {source['attempts']} attempts")
