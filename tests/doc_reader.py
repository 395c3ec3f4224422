"""Follows a page of the manual block by block, as its reader would. tests/doc_blocks.toml explains the markers."""

import ast
import importlib.util
import os
import re
import shlex
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
import pytest
import typer

from delaybench.bench.suite import load_suite
from delaybench.cli.app import app
from delaybench.delays.profile import load_profile
from delaybench.errors import DelaybenchError
from delaybench.methods.loading import load_method
from delaybench.real.rigfile import load_rig
from delaybench.tasks.definition import load_task

FULL_SIZE = bool(os.environ.get("DOCS_FULL_SIZE"))
_LOADERS = {"delays": load_profile, "method": load_method, "suite": load_suite, "task": load_task, "rig": load_rig}
_HARMLESS = ("python", "cat", "cp", "head", "ls", "mkdir")
_REACHES_OUT = re.compile(r"://|--robot\b|--ray\b|^delaybench (serve|robot (?!init|rehearse))")
_NUMBER = r"[-+−]?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?"


class Reader:
    def __init__(self, command, capfd):
        self.command, self.capfd = command, capfd
        self.names = {"__name__": "__main__"}  # a page's Python blocks share them

    def follow(self, block):
        text = block.text
        for old, new in block.marked("replace"):
            assert old in text, f"{block.place}: there is no '{old}' to replace"
            text = text if FULL_SIZE else text.replace(old, new)
        for (name,) in block.marked("file"):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text, encoding="utf-8")
            importlib.invalidate_caches()
        if block.language == "python":
            self._python(block, text)
        elif block.language in ("sh", "console"):
            self._shell(block, text)
        elif block.language == "toml":
            _toml(block, text)
        else:
            assert block.language in ("text", "diff", "csv", "json"), f"{block.place}: unknown language"

    def _python(self, block, text):
        tree = ast.parse(text, block.place)
        if block.marked("dry") or block.marked("file"):
            tree.body = [s for s in tree.body if isinstance(s, ast.Import | ast.ImportFrom) and _is_ours(s)]
        for joints in block.marked("robot"):
            robot = StandInRobot(*map(int, joints))
            self.names = {"policy": robot.policy} | self.names | {"robot": robot, "running": robot}
        self.capfd.readouterr()
        exec(compile(tree, block.place, "exec"), self.names)
        if block.marked("robot"):
            assert robot.state.any(), f"{block.place}: the robot never moved"
        if block.output is not None and not block.marked("dry"):
            _compare(block, block.output, self.capfd.readouterr().out)

    def _shell(self, block, text):
        for line, shown in _commands(text, block.language):
            if any(not parts or any(part in line for part in parts) for parts in block.marked("dry")):
                for words in _split(line):
                    _check_without_running(block, words)
                continue
            assert not _REACHES_OUT.search(line), f"{block.place}: mark as dry what uses a socket or a robot: {line}"
            printed = "".join(self._run(block, words) for words in _split(line))
            if shown.strip():
                _compare(block, shown, printed)

    def _run(self, block, words):
        for added, *only in [] if FULL_SIZE else block.marked("add"):
            if words[0] == "delaybench" and all(part in shlex.join(words) for part in only):
                words = words + shlex.split(added)
        if words[0] == "cd":
            os.chdir(words[1])
            return ""
        if words[0] == "delaybench":
            # Results do not depend on the number of workers, and starting each takes seconds.
            options = {option.name for option in subcommand(words[1:])[0].params}
            one_worker = ["--workers", "1"] if "workers" in options and "--workers" not in words else []
            status, out, err = self.command(*words[1:], *one_worker)
        else:
            assert words[0] in _HARMLESS, f"{block.place}: `{words[0]}` is not run by the test, so mark it as dry"
            program = sys.executable if words[0] == "python" else words[0]
            done = subprocess.run([program, *words[1:]], capture_output=True, text=True, check=False)
            status, out, err = done.returncode, done.stdout, done.stderr
        assert not status, f"{block.place}: {shlex.join(words)} exited with {status}\n{out}{err}"
        return err + out


class StandInRobot:
    """Goes where it is sent, at 30 Hz. As `running`, it is true for half a second."""

    def __init__(self, joints=6):
        self.state, self.ticks = np.zeros(joints), 0

    def __bool__(self):
        return self.ticks < 15

    def policy(self, observation):
        return observation["state"] + 0.01 * np.arange(1, 51)[:, None]

    def read(self):
        return {"state": self.state}, self.state

    def send(self, command):
        self.state, self.ticks = command, self.ticks + 1
        time.sleep(1 / 30)


def _is_ours(statement):
    return "delaybench" in ast.unparse(statement).split()[1]


def _commands(text, language):
    """Each command, with the output that the page shows for it."""
    text = text.replace("\\\n", " ")
    if language == "sh":
        return [(line, "") for line in text.splitlines() if shlex.split(line, comments=True)]
    return [part.split("\n", 1) for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]


def _split(line):
    """The words of each command that `&&` joins, without the environment variables before it."""
    commands = [[]]
    for word in shlex.split(line, comments=True):
        if word == "&&":
            commands.append([])
        elif commands[-1] or not re.match(r"[A-Z_]+=", word):
            commands[-1].append(word)
    return commands


def subcommand(arguments):
    """The command that the first words name, and the other words."""
    command = typer.main.get_command(app)
    while arguments and hasattr(command, "get_command") and not arguments[0].startswith("-"):
        name, *arguments = arguments
        command = command.get_command(None, name)
        assert command, f"there is no command `{name}`"
    return command.make_context("delaybench", [], resilient_parsing=True).command, arguments


def _check_without_running(block, words):
    """The options must parse, and the built-in names, scripts, make targets and folders to install must exist."""
    if words[0] == "delaybench":
        command, arguments = subcommand(words[1:])
        given = command.make_context("delaybench", arguments).params
        if "--robot" in words or words[1] == "robot":
            given.pop("task", None)  # on real arms it is any label
        for option, load in _LOADERS.items():
            for value in np.atleast_1d(given.get(option) or []):
                if option != "rig" and re.fullmatch(r"[\w+-]+", str(value)) and not str(value).isupper():
                    load(str(value))
    elif words[:2] == ["python", "-m"]:
        assert importlib.util.find_spec(words[2]), f"{block.place}: there is no module {words[2]}"
    elif words[0] == "make":
        targets = re.findall(r"^([\w-]+):", Path("Makefile").read_text(), re.MULTILINE)
        assert {word for word in words[1:] if "=" not in word} <= set(targets), f"{block.place}: no such target"
    elif words[0] in ("python", "pip"):
        for word in words[1:]:
            if word.startswith(("./", "benchmarks/", "examples/")):
                assert Path(word.partition("[")[0]).exists(), f"{block.place}: there is no {word}"


def _toml(block, text):
    tomllib.loads(text)
    if block.marked("dry"):
        return
    path = Path((block.marked("file") or [["block.toml"]])[0][0])
    path.write_text(text, encoding="utf-8")
    refusals = []
    for load in _LOADERS.values():
        try:
            load(path)
        except DelaybenchError as error:
            refusals.append(str(error))
    if len(refusals) == len(_LOADERS):
        pytest.fail("\n".join([f"{block.place} is no profile, recipe, suite, task or rig file:", *refusals]))


def _compare(block, shown, printed):
    shrunk = not FULL_SIZE and (block.marked("add") or block.marked("replace"))
    assert shows(shown, printed, numbers=not shrunk), f"{block.place} shows\n{shown}\nbut the output is\n{printed}"


def shows(shown, printed, *, numbers=True):
    """Whether `shown` is a stretch of `printed`, apart from spacing, and with `...` for any text left out."""

    def plain(text):
        text = " ".join(text.split())
        return text if numbers else re.sub(_NUMBER, "0", text)

    pieces = [re.escape(piece.strip()) for piece in plain(shown).split("...")]
    return re.search(rf"(?<!\S){'.*'.join(pieces)}(?!\S)", plain(printed)) is not None
