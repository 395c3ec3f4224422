"""`delaybench eval`."""

from pathlib import Path
from typing import Annotated

import typer

from delaybench import files
from delaybench.bench.evaluation import Evaluation
from delaybench.cli import options
from delaybench.cli.output import JsonFlag, print_json, print_table, stdout_to_stderr
from delaybench.cli.remote_options import with_remote_options
from delaybench.remote.options import RemoteOptions


@with_remote_options
def evaluate(
    task: Annotated[str, typer.Option(help="A built-in task (see `delaybench list`), a task file, or a Gymnasium id.")],
    policy: options.PolicyOption,
    method: Annotated[
        str | None, typer.Option(help="A method or recipe file (the checkpoint's own, or naive).")
    ] = None,
    delays: options.DelaysOption = "trossen",
    episodes: int = Evaluation.episodes,
    seed: options.SeedOption = 0,
    out: Annotated[Path | None, typer.Option(help="The result folder (a new one in runs/).")] = None,
    execution_horizon: options.ExecutionHorizonOption = None,
    delay_ticks: Annotated[int | None, typer.Option(help="d, in place of the profile's.")] = None,
    horizon: options.HorizonOption = None,
    obs: options.ObsOption = None,
    prompt: Annotated[str | None, typer.Option(help="A prompt in place of the task's.")] = None,
    time_limit: Annotated[float | None, typer.Option(help="Seconds an episode may last (the task's).")] = None,
    validation: Annotated[bool, typer.Option("--validation", help="Use the seeds meant for tuning.")] = False,
    measured_latency: Annotated[
        bool, typer.Option("--measured-latency", help="Time the policy, in place of the profile's latency.")
    ] = False,
    robot: Annotated[Path | None, typer.Option(metavar="RIG.toml", help="Run on these real arms.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="With --robot: move without asking.")] = False,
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
    """Evaluate a policy under delay, in simulation or on real arms."""
    from delaybench.analysis.pages.tables import summary_lines
    from delaybench.bench.policies import checkpoint_path
    from delaybench.methods.loading import method_trained_for

    options.require_server_for(remote, policy)
    if not robot:
        options.require_used("without --robot", yes=yes)
    else:
        options.require_used("with --robot", state=state, rate=rate, joints=joints, env=env, device=device)
    if not checkpoint_path(policy):
        options.require_used("without a checkpoint as --policy", device=device)
    evaluation = Evaluation(
        task=task,
        policy=policy,
        method=method or method_trained_for(checkpoint_path(policy)),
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
        env=options.env_options(state, rate, joints, env),
    )
    out = out or files.fresh_folder("eval")
    with stdout_to_stderr():
        if robot:
            from delaybench.bench.arms.trials import evaluate_on_rig

            result = evaluate_on_rig(evaluation, robot, out, yes=yes)
        else:
            from delaybench.bench.batches import evaluate as evaluate_in_simulation

            result = evaluate_in_simulation(evaluation, out, workers=workers)
    if json:
        print_json(result.summary())
    else:
        lines = summary_lines([result.summary()], radians=result.manifest.unit == "rad")
        print_table([result.title(), result.manifest.conditions.method], lines)
        print(f"\nResults are in {out}. For a page with plots: delaybench report {out}")
