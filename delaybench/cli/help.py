"""How options are declared, and a command's help: what it does, examples, and its options in sections."""

import inspect
import textwrap
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand

_MAIN_SECTION = "Options"


def option(metavar: str, text: str, *names: str, section: str = _MAIN_SECTION, default: str = "", **limits: Any) -> Any:
    """`default` is in words, for an option whose default value does not speak for itself."""
    return typer.Option(
        *names, metavar=metavar or None, help=text, rich_help_panel=section, show_default=default or True, **limits
    )


def flag(name: str, text: str, section: str = _MAIN_SECTION) -> Any:
    return option("", text, name, section=section)


def argument(metavar: str, text: str) -> Any:
    return typer.Argument(metavar=metavar, help=text)


class Command(TyperCommand):
    """Its function's docstring is its description, and ends with "Examples:" and some command lines."""

    def texts(self) -> tuple[list[str], str]:
        """The paragraphs of the description, and the examples."""
        description, _, examples = inspect.cleandoc(self.help or "").partition("\n\nExamples:\n")
        return [" ".join(paragraph.split()) for paragraph in description.split("\n\n")], textwrap.dedent(examples)

    def usage(self) -> str:
        words = [_spelling(each) for each in self.params if each.required or isinstance(each, TyperArgument)]
        return " ".join(words + ["[OPTIONS]"] * (len(words) < len(self.params)))

    def sections(self) -> dict[str, list[tuple[str, str]]]:
        """Under each title, how each argument or option is spelt and what it means."""
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], _MAIN_SECTION: []}
        for each in self.params:
            title = "Arguments" if isinstance(each, TyperArgument) else getattr(each, "rich_help_panel", None)
            sections.setdefault(title or _MAIN_SECTION, []).append((_spelling(each).strip("[]"), _meaning(each)))
        return {title: rows for title, rows in sections.items() if rows}

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [self.usage()]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        paragraphs, examples = self.texts()
        self.format_usage(ctx, formatter)
        for paragraph in paragraphs:
            formatter.write_paragraph()
            formatter.write_text(paragraph)
        write_examples(formatter, examples)
        for title, rows in self.sections().items():
            with formatter.section(title):
                formatter.write_dl(rows, col_max=26)


def write_examples(formatter: Any, examples: str) -> None:
    """Never wrapped, so that each can be pasted."""
    with formatter.section("Examples"):
        formatter.write(textwrap.indent(examples, "  ") + "\n")


def _spelling(parameter: Any) -> str:
    if isinstance(parameter, TyperArgument):
        return str(parameter.metavar) if parameter.required else f"[{parameter.metavar}]"
    if parameter.is_flag:
        return str(parameter.secondary_opts[0] if parameter.default else parameter.opts[0])
    return f"{parameter.opts[0]} {parameter.metavar or 'VALUE'}"


def _meaning(parameter: Any) -> str:
    default = parameter.show_default if isinstance(parameter.show_default, str) else parameter.default
    if default is None or isinstance(default, bool) or default == "":
        return str(parameter.help)
    return f"{parameter.help} Default: {f'{default:g}' if isinstance(default, float) else default}."
