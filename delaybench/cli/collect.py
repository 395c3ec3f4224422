"""`delaybench collect`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from delaybench.bench.testbeds import TROSSEN
from delaybench.cli import options
from delaybench.cli.output import JsonFlag, print_json
from delaybench.errors import DelaybenchError


def collect(
    task: options.TaskOption,
    out: Annotated[Path, typer.Option(help="A .safetensors file; for --format lerobot, a new folder.")],
    episodes: int = 600,
    delays: options.DelaysOption = "trossen",
    seed: options.SeedOption = 0,
    obs: Annotated[Literal["state", "pixels"] | None, typer.Option(help="state; for lerobot, pixels.")] = None,
    cameras: Annotated[str, typer.Option(help="The cameras to record.")] = ",".join(TROSSEN.cameras),
    image_size: Annotated[str, typer.Option(metavar="HxW")] = "64x64",
    stray: Annotated[
        float | None, typer.Option(min=0, max=0.1, help="Metres that the expert wanders off a moving target (0.015).")
    ] = None,
    format: Annotated[Literal["delaybench", "lerobot"], typer.Option(help="lerobot writes v3.0.")] = "delaybench",
    workers: options.WorkersOption = options.CORES,
    json: JsonFlag = False,
) -> None:
    """Record scripted demonstrations, with a lagging follower and aged cameras."""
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
