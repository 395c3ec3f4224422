"""`delaybench run` and `delaybench report`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from delaybench import content
from delaybench.bench.evaluation import MAX_EPISODES
from delaybench.cli import options
from delaybench.cli.help import argument, flag, option
from delaybench.cli.output import JsonFlag, print_json, print_table, stdout_to_stderr
from delaybench.cli.remote_options import with_remote_options
from delaybench.errors import DelaybenchError
from delaybench.remote.options import RemoteOptions, is_server

if TYPE_CHECKING:
    from delaybench.bench.storage import Result

VideosFlag = Annotated[bool, flag("--videos/--no-videos", "Whether the report gets videos, which take time.")]
_OWN, _ENTRIES = "For your own policy", "To enter the leaderboard"
_MOST_COLUMNS = 8  # of a table that a terminal can show


@with_remote_options
def run(
    suite: Annotated[str, argument("SUITE", "A built-in suite (see `delaybench list suites`) or a suite file.")],
    out: Annotated[
        Path | None, option("FOLDER", "The run's folder.", default="runs/SUITE, or runs/SUITE-NAME with --policy")
    ] = None,
    method: Annotated[
        list[str] | None, option("NAME", "Run this method in place of the suite's. Repeat it for more.")
    ] = None,
    episodes: Annotated[
        int | None,
        option(
            "N",
            "Run this many episodes under each condition, for a first look. The results are kept apart from those "
            "of the full suite, and cannot enter the leaderboard. Trained policies are shared.",
            default="the suite's",
            min=1,
            max=MAX_EPISODES,
        ),
    ] = None,
    policy: Annotated[
        str | None,
        option(
            "SOURCE",
            "Evaluate this checkpoint, ws://HOST:PORT or module:factory, and train nothing. "
            "{task} in it stands for each task's name.",
            section=_OWN,
        ),
    ] = None,
    horizon: Annotated[
        int | None, option("TICKS", "Its chunk length, if it does not declare it.", section=_OWN, default="50")
    ] = None,
    unchanged: Annotated[
        bool, flag("--unchanged", "Resume with a factory or a server. You vouch that it has not changed.", _OWN)
    ] = False,
    entries: Annotated[
        Path | None, option("FOLDER", "Write leaderboard entries into this folder.", section=_ENTRIES)
    ] = None,
    name: Annotated[str | None, option("TEXT", "The entry's name.", section=_ENTRIES, default="the method's")] = None,
    trained_for: Annotated[
        str | None, option("TEXT", "The delays that your policy was trained for.", section=_ENTRIES)
    ] = None,
    about: Annotated[str, option("TEXT", "Who made the entry, and where to get it.", section=_ENTRIES)] = "",
    ray: Annotated[str | None, option("ADDRESS", "Run the jobs on this Ray cluster.")] = None,
    device: options.DeviceOption = None,
    videos: VideosFlag = True,
    workers: options.WorkersOption = options.CORES,
    json: JsonFlag = False,
    *,
    remote: RemoteOptions,
) -> None:
    """Compare the methods of a suite on its tasks, and write a report.

    It first records demonstrations and trains the policies that the suite needs. Run it again to resume.

    Examples:
        delaybench run quick
        delaybench run standard-base --method naive --method smooth --episodes 10
        delaybench run standard-base --method my_module:MySplice --entries runs/entries
    """
    from delaybench.bench.cluster import ray_runner
    from delaybench.bench.leaderboard.submission import Submission
    from delaybench.bench.report.page import write_report
    from delaybench.bench.stages import OwnPolicy, Stages, unfit_methods, uninstalled_methods
    from delaybench.bench.storage import resized_name
    from delaybench.bench.suite import load_suite
    from delaybench.bench.suite_run import local_runner, run_stages

    if not entries and (trained_for or about):
        raise DelaybenchError("--trained-for and --about describe an entry. Give --entries FOLDER too.")
    if horizon and not policy:
        raise DelaybenchError("--horizon is that of your --policy. A suite sets its own under [training].")
    if name and any(separator in name for separator in "/\\"):
        raise DelaybenchError(f"--name is '{name}', but a name may hold no slash. Choose the folder with --out.")
    suite_name, loaded = content.SUITES.find(suite).stem, load_suite(suite, method or ())
    episodes = None if episodes == loaded.episodes else episodes
    if episodes and entries:
        raise DelaybenchError(
            f"An entry of '{suite_name}' needs its {loaded.episodes} episodes under each condition. "
            "Leave out --episodes, or --entries."
        )
    if loaded.outside_policy and not (policy := policy or loaded.policy):
        raise DelaybenchError(f"'{suite_name}' trains nothing. Give --policy: {loaded.outside_policy.about}.")
    own = OwnPolicy(source=policy, horizon=horizon, remote=remote, unchanged=unchanged) if policy else None
    options.require_server_for(remote, policy)
    if not own:
        options.require_used("without --policy", unchanged=unchanged)
        options.require_used("without --policy or --entries", name=not entries and name)
    live = own is not None and not own.is_checkpoint(loaded.tasks[0])
    if live:
        options.require_used("without a checkpoint as --policy", device=device)
    users_own = own is not None and not loaded.outside_policy
    one_process = live and (users_own or is_server(str(policy)))  # each worker makes a suite's factory for itself
    if ray and live:
        raise DelaybenchError("--ray sends checkpoints to its nodes. Run a factory or a server without it.")
    with stdout_to_stderr():
        left_out = {} if method else unfit_methods(loaded, own) if own else uninstalled_methods(loaded)
    if left_out:
        loaded = load_suite(suite, [each for each in loaded.methods if each not in left_out])
        left_out = {Path(each).stem: reason for each, reason in left_out.items()}
        for each, reason in left_out.items():
            logging.getLogger(__name__).warning("%s is left out. %s", each, reason)
    submission = None
    if entries:
        training = None if users_own else loaded.training_digest()
        if loaded.outside_policy:
            options.require_used(f"with '{suite_name}', which states it", trained_for=trained_for)
            trained_for = loaded.outside_policy.trained_for
        submission = Submission(
            folder=entries, suite_name=suite_name, name=name, trained_for=trained_for, about=about, training=training
        )
        submission.require_complete(loaded, own)
    out = out or Path("runs") / (f"{suite_name}-{name or 'own'}" if users_own else Path(suite).stem)
    page = out / (f"report-{resized_name(episodes)}.html" if episodes else "report.html")
    with stdout_to_stderr():
        stages = Stages(loaded, out, own, episodes, device)
        with ray_runner(ray) if ray else local_runner(workers, one_process=one_process) as runner:
            results = run_stages(stages, out, runner)
        written = submission.write(results) if submission else []
        write_report(results, page, videos=videos, workers=workers)
    if episodes:
        logging.getLogger(__name__).info(
            "This ran %d episodes under each condition, and the suite has %d.", episodes, loaded.episodes
        )
    _print_run(results, page, written, left_out, json)


def _print_run(results: "list[Result]", page: Path, entries: list[Path], left_out: dict[str, str], json: bool) -> None:
    from delaybench.bench.report.comparison import group_results
    from delaybench.pages.tables import HEADLINE, summary_lines

    if json:
        summaries = [result.summary() for result in results]
        print_json(
            {"report": str(page), "entries": list(map(str, entries)), "results": summaries, "left_out": left_out}
        )
        return
    groups = group_results(results)
    if max(len(group.results) for group in groups) > _MOST_COLUMNS:
        print(f"There are {len(results):,} results. To rank them, run: delaybench leaderboard {page.parent}")
        groups = []
    for group in groups:
        radians = group.results[0].manifest.unit == "rad"
        print_table([group.title, *group.labels], summary_lines(group.summaries, HEADLINE, radians=radians))
        print()
    rows = [row for result in results for row in result.rows]
    if errors := [row["error"] for row in rows if row["error"]]:
        print(f"{len(errors)} of {len(rows)} episodes ended in an error, and count as failures. The first: {errors[0]}")
    if left_out:
        print(f"Left out, as they cannot run here: {', '.join(left_out)}.")
    print(f"The report is {page}")
    if entries:
        print(f"The entry is {entries[0]}" if len(entries) == 1 else f"The entries are in {entries[0].parent}")


def report(
    folders: Annotated[list[Path], argument("FOLDER...", "Result folders, or folders that hold them.")],
    out: Annotated[Path | None, option("FILE", "The page to write.", default="report.html in the first folder")] = None,
    videos: VideosFlag = True,
    workers: options.WorkersOption = options.CORES,
    json: JsonFlag = False,
) -> None:
    """Write one self-contained page that compares finished evaluations, with plots and videos.

    Examples:
        delaybench report runs/naive runs/smooth --out comparison.html
    """
    from delaybench.bench.report.page import write_report
    from delaybench.bench.storage import find_results

    results = {result.folder.resolve(): result for folder in folders for result in find_results(folder)}
    out = out or folders[0] / "report.html"
    write_report(list(results.values()), out, videos=videos, workers=workers)
    if json:
        print_json({"report": str(out), "results": [result.summary() for result in results.values()]})
    else:
        print(f"The report is {out}")
