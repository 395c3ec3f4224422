"""`delaybench train`."""

from pathlib import Path
from typing import Annotated, Literal, get_args

from delaybench import config
from delaybench.bench.testbeds import TROSSEN
from delaybench.cli import options
from delaybench.cli.help import argument, option
from delaybench.cli.output import JsonFlag, print_json
from delaybench.errors import DelaybenchError
from delaybench.learning.architecture import PRESETS, Backbone, Budget

PLAIN = "naive"  # the recipe that trains for no delay
_SIZES, _LEROBOT = "To set the sizes", "For a LeRobot dataset"


def train(
    data: Annotated[Path, argument("DATA", "A file from `delaybench collect`, or the folder of a LeRobot dataset.")],
    out: Annotated[Path, option("FILE", "The checkpoint to write, as a .safetensors file.")],
    method: Annotated[str, option("NAME", "The built-in method or recipe file to train for.")] = PLAIN,
    delays: Annotated[
        str | None,
        option("PROFILE", "The delay profile to train for.", default="trossen, if the data is from that rig"),
    ] = None,
    base: Annotated[Path | None, option("FILE", "A checkpoint to fine-tune. Its sizes are kept.")] = None,
    preset: Annotated[
        Literal["small", "vla"],
        option(
            "NAME",
            "small suits a CPU. vla is a transformer on pretrained vision, for a GPU. "
            "The options below change single values of it.",
            section=_SIZES,
        ),
    ] = "small",
    steps: Annotated[int | None, option("N", "How many training steps to take.", section=_SIZES)] = None,
    batch: Annotated[int | None, option("N", "The batch size.", section=_SIZES)] = None,
    width: Annotated[int | None, option("N", "The width of the network's layers.", section=_SIZES)] = None,
    backbone: Annotated[
        Backbone | None, option("NAME", f"The kind of network: {', '.join(get_args(Backbone))}.", section=_SIZES)
    ] = None,
    horizon: Annotated[int | None, option("TICKS", "The chunk length.", section=_SIZES, default="50")] = None,
    learning_rate: Annotated[float | None, option("RATE", "The peak learning rate.", section=_SIZES)] = None,
    seed: options.SeedOption = 0,
    image_size: Annotated[str, option("HxW", "The size to which its videos are scaled.", section=_LEROBOT)] = "64x64",
    cameras: Annotated[
        str | None,
        option("A,B", "The cameras to use, or none. top=cam_high also renames one.", section=_LEROBOT, default="all"),
    ] = None,
    device: Annotated[
        str | None, option("NAME", "The torch device to train on.", default="cuda if there is one")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Train a flow-matching policy on demonstrations, as a method prescribes.

    Run it again to resume.

    Examples:
        delaybench train handover.safetensors --out plain.safetensors
        delaybench train my_dataset --method shifted --delays my_robot.toml --out shifted.safetensors
    """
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
