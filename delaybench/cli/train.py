"""`delaybench train`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from delaybench import config
from delaybench.bench.testbeds import TROSSEN
from delaybench.cli import options
from delaybench.cli.output import JsonFlag, print_json
from delaybench.errors import DelaybenchError
from delaybench.learning.architecture import PRESETS, Backbone, Budget

PLAIN = "naive"  # the recipe that trains for no delay


def train(
    data: Annotated[Path, typer.Argument(help="A file from `delaybench collect`, or a LeRobot dataset's folder.")],
    out: Annotated[Path, typer.Option(help="The checkpoint to write, a .safetensors file.")],
    method: options.MethodOption = PLAIN,
    delays: Annotated[
        str | None, typer.Option(help="The delay profile to train for (trossen, if the data is from that rig).")
    ] = None,
    base: Annotated[Path | None, typer.Option(help="A checkpoint to fine-tune; its sizes are kept.")] = None,
    preset: Annotated[
        Literal["small", "large", "vla"], typer.Option(help="The sizes below; large is for GPUs.")
    ] = "small",
    steps: int | None = None,
    batch: int | None = None,
    width: int | None = None,
    backbone: Backbone | None = None,
    horizon: Annotated[int | None, typer.Option(help="H, the length of a chunk (50).")] = None,
    learning_rate: float | None = None,
    seed: options.SeedOption = 0,
    image_size: Annotated[str, typer.Option(metavar="HxW", help="For a LeRobot dataset's videos.")] = "64x64",
    cameras: Annotated[
        str | None, typer.Option(help="The LeRobot dataset's cameras to use, as A,B or top=cam_high, or none (all).")
    ] = None,
    device: Annotated[str | None, typer.Option(help="A torch device (cuda if there is one).")] = None,
    json: JsonFlag = False,
) -> None:
    """Train a flow-matching policy by a method's recipe. Run it again to resume."""
    from delaybench.delays.profile import load_profile
    from delaybench.learning import train as stage
    from delaybench.learning.demonstrations import Demonstrations
    from delaybench.methods.loading import load_method

    sizes = {
        "steps": steps,
        "batch": batch,
        "width": width,
        "horizon": horizon,
        "learning_rate": learning_rate,
    }
    given = {key: value for key, value in (sizes | {"backbone": backbone}).items() if value is not None}
    budget = config.parse(Budget, PRESETS[preset].model_dump() | given, "options")
    training = load_method(method).recipe.training
    profile = load_profile(delays or "trossen")
    if data.is_dir():
        from delaybench.learning.datasets.lerobot_import import import_lerobot

        chosen = None if cameras is None else tuple(cameras.replace(",", " ").split())
        demonstrations = import_lerobot(data, TROSSEN, image_size=options.parse_image_size(image_size), cameras=chosen)
    else:
        demonstrations = Demonstrations.load(data)
    from_rig = demonstrations.joints == TROSSEN.joints
    if not from_rig and not delays:
        if training != load_method(PLAIN).recipe.training:
            raise DelaybenchError(
                f"{data} is not from the Trossen rig, and '{method}' trains for a robot's own delays. "
                f"Measure them with `delaybench identify {data} --out my_robot.toml`, and give --delays my_robot.toml."
            )
        profile = load_profile("none")
    job = stage.TrainingJob(
        demonstrations=demonstrations, training=training, profile=profile, budget=budget, seed=seed, base=base
    )
    stage.train(job, out, device)
    if json:
        print_json({"out": str(out), **job.record()})
    elif from_rig:
        named = f" --method {method}" * (method != PLAIN)
        print(f"Next: delaybench eval --policy {out}{named} --task {demonstrations.task or 'NAME'}")
    else:
        print(f"Next: delaybench serve {out}")
