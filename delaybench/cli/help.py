"""How options are declared."""

from typing import Any

import typer

MAIN_SECTION = "Options"


def option(metavar: str, text: str, *names: str, section: str = MAIN_SECTION, default: str = "", **limits: Any) -> Any:
    """`default` is in words, for an option whose default value does not speak for itself."""
    return typer.Option(
        *names, metavar=metavar or None, help=text, rich_help_panel=section, show_default=default or True, **limits
    )


def flag(name: str, text: str, section: str = MAIN_SECTION) -> Any:
    return option("", text, name, section=section)


def argument(metavar: str, text: str) -> Any:
    return typer.Argument(metavar=metavar.removesuffix("..."), help=text)  # Typer marks a list itself
