"""`delaybench eval`."""

from pathlib import Path
from typing import Annotated

from delaybench import files
from delaybench.bench.evaluation import Evaluation
from delaybench.cli import options
from delaybench.cli.help import flag, option
from delaybench.cli.output import JsonFlag, print_json, print_table, stdout_to_stderr
from delaybench.cli.remote_options import with_remote_options
from delaybench.remote.options import RemoteOptions

_ARMS = "For real arms"


@with_remote_options
def evaluate(
    task: Annotated[
        str, option("NAME", "A built-in task (see `delaybench list tasks`), a task file or a Gymnasium id.")
    ],
    policy: Annotated[str, option("SOURCE", "A checkpoint's name or path, ws://HOST:PORT or module:factory.")],
    method: Annotated[
        str | None,
        option("NAME", "A built-in method, a recipe file or module:Class.", default="the checkpoint's own, or naive"),
    ] = None,
    speed: Annotated[
        float | None,
        option(
            "TIMES", "Play the chunks up to this much faster, or slower.", section=options.METHOD_SECTION, default="1"
        ),
    ] = None,
    reflex: Annotated[
        str | None,
        option("FILE", "Correct the plan at every tick, by this file from `distill`.", section=options.METHOD_SECTION),
    ] = None,
    delays: options.DelaysOption = "trossen",
    episodes: Annotated[int, option("N", "How many episodes to run.")] = Evaluation.episodes,
    seed: options.SeedOption = 0,
    out: Annotated[
        Path | None,
        option("FOLDER", "The folder for the results. Give it again to resume.", default="a new one in runs/"),
    ] = None,
    execution_horizon: options.ExecutionHorizonOption = None,
    delay_ticks: options.DelayTicksOption = None,
    horizon: options.HorizonOption = None,
    obs: options.ObsOption = None,
    prompt: Annotated[str | None, option("TEXT", "What the policy is told to do.", default="the task's prompt")] = None,
    time_limit: Annotated[
        float | None, option("SECONDS", "How long an episode may last.", default="the task's limit")
    ] = None,
    validation: Annotated[
        bool,
        flag(
            "--validation", "Use the episodes that are meant for tuning, not the test episodes.", options.METHOD_SECTION
        ),
    ] = False,
    measured_latency: Annotated[
        bool,
        flag(
            "--measured-latency",
            "Delay each chunk by the time that the policy really took, not by the profile's latency.",
        ),
    ] = False,
    robot: Annotated[
        Path | None, option("RIG.toml", "Run on these real arms, not in simulation.", section=_ARMS)
    ] = None,
    yes: Annotated[bool, flag("--yes", "Move without asking first.", _ARMS)] = False,
    actions: options.ActionsOption = None,
    state: options.StateOption = None,
    rate: options.RateOption = None,
    joints: options.JointsOption = None,
    env: options.EnvOption = None,
    device: options.DeviceOption = None,
    workers: options.WorkersOption = options.CORES,
    json: JsonFlag = False,
    *,
    remote: RemoteOptions,
) -> None:
    """Evaluate one policy with one method under delay, and print its success and smoothness.

    Examples:
        delaybench eval --task Handover --policy Handover-base --method smooth --delays 250
        delaybench eval --task Handover --policy my_module:make_policy --episodes 20
        delaybench eval --task Handover --policy ws://localhost:8000 --method smooth
    """
    from delaybench.bench.policies import checkpoint_path
    from delaybench.pages.tables import summary_lines

    options.require_server_for(remote, policy)
    if not robot:
        options.require_used("without --robot", yes=yes)
    else:
        options.require_used(
            "with --robot", actions=actions, state=state, rate=rate, joints=joints, env=env, device=device
        )
    if not checkpoint_path(policy):
        options.require_used("without a checkpoint as --policy", device=device)
    evaluation = Evaluation(
        task=task,
        policy=policy,
        method=method,
        speed=speed,
        reflex=reflex,
        delays=delays,
        episodes=episodes,
        seed=seed,
        split="validation" if validation else "test",
        execution_horizon=execution_horizon,
        delay_ticks=delay_ticks,
        horizon=horizon,
        obs=obs and obs.lower(),
        prompt=prompt,
        time_limit_s=time_limit,
        measured_latency=measured_latency,
        device=device or Evaluation.device,
        remote=remote,
        env=options.env_options(actions, state, rate, joints, env),
    )
    out = out or files.fresh_folder("eval")
    with stdout_to_stderr():
        if robot:
            from delaybench.bench.arms.trials import evaluate_on_rig

            result = evaluate_on_rig(evaluation, robot, out, yes=yes)
        else:
            from delaybench.bench.batches import evaluate as evaluate_in_simulation
            from delaybench.bench.resolve import resolve

            result = evaluate_in_simulation(resolve(evaluation), out, workers=workers)
    if json:
        print_json(result.summary())
    else:
        lines = summary_lines([result.summary()], radians=result.manifest.unit == "rad")
        print_table([result.title(), result.manifest.conditions.method], lines)
        print(f"\nResults are in {out}. For a page with plots: delaybench report {out}")
