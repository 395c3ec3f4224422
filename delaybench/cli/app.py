"""Every command, under the job that it serves. A command's module is imported only when it is used."""

import inspect
import pkgutil
from collections import Counter
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from delaybench.cli.help import MAIN_SECTION
from delaybench.errors import DelaybenchError

_ABOUT = """Find out why a robot that runs an action-chunking policy shakes, cure it, and benchmark the cures.

The cure goes into your own control loop, as delaybench.Runtime in Python. `replay` prints the lines to add.
`delaybench COMMAND --help` gives a command's options and examples, and `delaybench --version` prints the version.

\b
Examples:
    delaybench score my_log.csv
    delaybench eval --task Handover --policy Handover-base --method smooth --delays 250
    delaybench run quick
"""
_ABOUT_ROBOT = """Set up the Trossen rig, and run trials on it.

`eval` and `identify` also run on it, with --robot.
"""

# Each command's name, its function in this package, and its summary.
JOBS = {
    "Get started": [
        ("examples", "examples:examples", "Copy the sample log and the example scripts here."),
    ],
    "Diagnose a log": [
        ("score", "score:score", "Say why the robot in a log jerks, and by how much."),
        ("replay", "replay:replay", "Show what each method would do to the motion in a log."),
        ("identify", "identify:identify", "Measure a robot's lag, inference latency and camera age."),
    ],
    "Cure your robot": [
        ("list", "catalogue:list_content", "List the built-in methods and tasks, and what each needs."),
        ("distill", "distill:distill", "Learn a reflex, so that a slow policy follows a scene that moves."),
        ("serve", "serve:serve", "Serve a policy over a websocket, in openpi's protocol."),
    ],
    "Benchmark in simulation": [
        ("eval", "evaluate:evaluate", "Evaluate one policy with one method under delay."),
        ("run", "run:run", "Compare the methods of a suite, training policies as needed."),
        ("report", "run:report", "Write a page that compares finished evaluations."),
        ("leaderboard", "leaderboard:leaderboard", "Rank results, alone or among the published ones."),
        ("check", "check:check", "Fail a CI job if a policy has become worse."),
        ("collect", "collect:collect", "Record scripted demonstrations of a task."),
        ("train", "train:train", "Train a flow-matching policy on demonstrations."),
        ("view", "view:view", "Watch a task or a recorded episode."),
    ],
    "Benchmark on real arms": [
        ("robot rehearse", "robot:rehearse", "Try everything on simulated controllers first."),
        ("robot init", "robot:init", "Write a rig file to fill in."),
        ("robot check", "robot:check", "Check the arms and cameras without moving anything."),
        ("robot trials", "robot:trials", "Compare methods in blinded trials."),
        ("robot park", "robot:park", "Move the arms to their sleep pose after a stop."),
    ],
}


# Typer's plain help has no sections, and its rich help takes twice as long to start and breaks long examples.
def _write_sections(formatter: Any, rows: list[tuple[str, Any]]) -> None:
    for section in dict.fromkeys(title for title, _ in rows):
        with formatter.section(section):
            formatter.write_dl([row for title, row in rows if title == section])


class _Group(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        commands: Any = self.commands.values()
        rows = [(each.rich_help_panel, (each.name, each.get_short_help_str(limit=80))) for each in commands]
        _write_sections(formatter, rows)


class _Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters: Any = self.params
        rows = [(each.rich_help_panel or "Arguments", each.get_help_record(ctx)) for each in parameters]
        _write_sections(formatter, sorted(rows, key=lambda row: row[0] not in ("Arguments", MAIN_SECTION)))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Of an option that is given twice and takes one value, the parser would keep only the last."""
        given: Any = self.make_parser(ctx).parse_args(list(args))[2]
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or option.is_flag):
                raise DelaybenchError(
                    f"{option.opts[0]} is given {count} times, and `{self.name}` takes it once. "
                    "Run it once for each value."
                )
        return super().parse_args(ctx, args)


class _Placeholder(TyperCommand):
    """Stands for a command in the overview, and hands over to the real one. Its callback says where that is."""

    def make_context(self, *args: Any, **keywords: Any) -> Any:
        assert self.callback
        function = pkgutil.resolve_name(f"delaybench.cli.{self.callback()}")
        text = inspect.cleandoc(function.__doc__).replace("\nExamples:", "\n\b\nExamples:")  # \b: do not wrap
        holder = typer.Typer(add_completion=False, rich_markup_mode=None)
        holder.command(self.name, cls=_Command, help=text)(function)
        return typer.main.get_command(holder).make_context(*args, **keywords)


def _add(job: str, whole_name: str, function: str, summary: str) -> None:
    group, _, name = whole_name.rpartition(" ")
    register = (_robot if group else app).command(name, cls=_Placeholder, help=summary, rich_help_panel=job)
    register(lambda: function)


app = typer.Typer(
    cls=_Group,
    help=_ABOUT,
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_robot = typer.Typer(cls=_Group, help=_ABOUT_ROBOT, no_args_is_help=True)
app.add_typer(_robot, name="robot", rich_help_panel="Benchmark on real arms")
for _job, _commands in JOBS.items():
    for _command in _commands:
        _add(_job, *_command)
