"""Finds the command that was asked for, and gives the overview of all."""

import importlib
from collections import Counter
from typing import Any

import typer
from typer.core import TyperGroup

from delaybench import __version__
from delaybench.cli.help import Command, write_examples
from delaybench.cli.jobs import ABOUT, EXAMPLES, JOBS
from delaybench.errors import DelaybenchError, choices

_FUNCTIONS = {listed.name: listed.function for job in JOBS for listed in job.commands}


def load_command(name: str) -> Any:
    """By its whole name, such as "robot check"."""
    module, function = _FUNCTIONS[name].split(":")
    holder = typer.Typer(add_completion=False, rich_markup_mode=None)
    register = holder.command(name.split()[-1], cls=Command)
    register(getattr(importlib.import_module(f"delaybench.cli.{module}"), function))
    return typer.main.get_command(holder)


class Commands(TyperGroup):
    prefix = ""  # of the whole names of its commands

    def list_commands(self, ctx: Any) -> list[str]:
        own = (name.removeprefix(self.prefix) for name in _FUNCTIONS if name.startswith(self.prefix))
        return list(dict.fromkeys(name.split()[0] for name in own))

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self.list_commands(ctx):
            return None
        if (name := self.prefix + cmd_name) in _FUNCTIONS:
            return load_command(name)
        group = Commands(name=cmd_name, no_args_is_help=True, rich_markup_mode=None)
        group.prefix = f"{name} "
        return group

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args[:1] == ["--version"] and not self.prefix:  # as an option, Typer would import pydantic to read it
            print(f"delaybench {__version__}")
            raise typer.Exit()
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, *rest = args
        if (command := self.get_command(ctx, name)) is None:
            raise DelaybenchError(f"There is no command '{name}'. {choices(name, self.list_commands(ctx))}")
        if not isinstance(command, Commands):
            _require_each_once(ctx, name, command, rest)
        return name, command, rest

    def format_help(self, ctx: Any, formatter: Any) -> None:
        formatter.write_usage(ctx.command_path, "COMMAND [OPTIONS]")
        if not self.prefix:
            formatter.write_paragraph()
            formatter.write_text(ABOUT)
        width = max(map(len, _FUNCTIONS))
        for job in JOBS:
            if own := [each for each in job.commands if each.name.startswith(self.prefix)]:
                with formatter.section(job.title):
                    if job.introduction:
                        formatter.write_text(job.introduction)
                        formatter.write_paragraph()
                    formatter.write_dl([(each.name.ljust(width), each.summary) for each in own])
        if not self.prefix:
            write_examples(formatter, EXAMPLES)
        formatter.write_paragraph()
        formatter.write_text(
            f"`delaybench {self.prefix}COMMAND --help` gives a command's options and examples."
            + " `delaybench --version` prints the version." * (not self.prefix)
        )


def _require_each_once(parent: Any, name: str, command: Any, args: list[str]) -> None:
    """Of an option that is given twice and takes one value, the parser would keep only the last."""
    context = command.context_class(command, parent=parent, info_name=name, resilient_parsing=True)
    for option, count in Counter(command.make_parser(context).parse_args(list(args))[2]).items():
        if count > 1 and not (option.multiple or option.is_flag):
            raise DelaybenchError(
                f"{option.opts[0]} is given {count} times, and `{name}` takes it once. Run it once for each value."
            )


app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _group() -> None:
    """Typer makes a group only of what has a callback or several commands."""
