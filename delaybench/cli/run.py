"""`delaybench run` and `delaybench report`."""

from pathlib import Path
from typing import Annotated

import typer

from delaybench.cli import options
from delaybench.cli.output import JsonFlag, print_json, print_table, stdout_to_stderr

VideosFlag = Annotated[bool, typer.Option(help="Put videos in the report.")]


def run(
    suite: Annotated[str, typer.Argument(help="A built-in suite, such as quick, or a suite file.")],
    out: Annotated[Path | None, typer.Option(help="The run's folder (runs/SUITE).")] = None,
    videos: VideosFlag = True,
    workers: options.WorkersOption = options.CORES,
    json: JsonFlag = False,
) -> None:
    """Collect, train, evaluate and report. Run it again to resume."""
    from delaybench.bench.suite import load_suite
    from delaybench.bench.suite_run import local_runner, run_stages
    from delaybench.bench.stages import training_stages
    from delaybench.report.comparison import group_results
    from delaybench.report.page import write_report
    from delaybench.report.tables import HEADLINE, summary_lines

    out = out or Path("runs") / Path(suite).stem
    with stdout_to_stderr():
        results = run_stages(training_stages(load_suite(suite), out), out, local_runner(workers))
        write_report(results, out / "report.html", videos=videos, workers=workers)
    if json:
        print_json({"report": str(out / "report.html"), "results": [result.summary() for result in results]})
        return
    for group in group_results(results):
        print_table([group.title, *group.labels], summary_lines(group.summaries, HEADLINE))
        print()
    print(f"The report is {out / 'report.html'}")


def report(
    folders: Annotated[list[Path], typer.Argument(help="Result folders, or folders that hold them.")],
    out: Annotated[Path | None, typer.Option(help="The page (report.html in the first folder).")] = None,
    videos: VideosFlag = True,
    workers: options.WorkersOption = options.CORES,
    json: JsonFlag = False,
) -> None:
    """Write one self-contained page that compares finished evaluations."""
    from delaybench.bench.results import find_results
    from delaybench.report.page import write_report

    results = {result.folder.resolve(): result for folder in folders for result in find_results(folder)}
    out = out or folders[0] / "report.html"
    write_report(list(results.values()), out, videos=videos, workers=workers)
    if json:
        print_json({"report": str(out), "results": [result.summary() for result in results.values()]})
    else:
        print(f"The report is {out}")
