import re
import subprocess
import sys

import pytest
from doc_pages import Block
from doc_reader import Reader, subcommand

from delaybench.cli.app import JOBS
from delaybench.cli.reference import reference
from delaybench.content import ROOT

NAMES = [name for commands in JOBS.values() for name, _, _ in commands]
PRIVATE_WORDS = re.compile(r"\b(seams?|ties?|floor|mend|twin)\b|(?<![\w'.-])[dH](?![\w-])|\bs[,:] (the )?ticks")
CTRL_C_AT_IMPORT = """
import sys

class Interrupt:
    def find_spec(self, name, *_):
        if name == {!r}:
            raise KeyboardInterrupt

sys.meta_path.insert(0, Interrupt())
from delaybench.cli.main import main
main()
"""


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=False)


def test_the_reference_page_is_current():
    page = (ROOT / "docs/reference/cli.md").read_text(encoding="utf-8")
    assert page == reference(), "run: python -m delaybench.cli.reference > docs/reference/cli.md"


def test_the_overview_has_each_command_under_its_job(command):
    status, text, _ = command("--help")
    places = [text.index(words) for words in ("Diagnose", "  score", "Cure", "Benchmark", "  eval", "real arms")]
    assert (status, places) == (0, sorted(places))
    text += command("robot", "--help")[1]
    for commands in JOBS.values():
        for name, _, summary in commands:
            assert f" {name.split()[-1]} {summary}" in " ".join(text.split())


@pytest.mark.parametrize("name", NAMES)
def test_help_has_an_example_and_explains_every_option_in_plain_words(command, name):
    status, text, _ = command(*name.split(), "--help")
    assert (status, f"Examples:\n      delaybench {name}" in text, PRIVATE_WORDS.search(text)) == (0, True, None)
    assert [each.name for each in subcommand(name.split())[0].params if not (each.help or "").endswith(".")] == []


@pytest.mark.parametrize("name", ["", *NAMES])
def test_the_examples_can_be_pasted_from_a_narrow_terminal(command, capfd, monkeypatch, name):
    monkeypatch.setenv("COLUMNS", "50")
    examples = command(*name.split(), "--help")[1].split("Examples:\n")[1].split("\n\n")[0]
    assert all(line.split()[0] == "delaybench" for line in examples.replace("\\\n", "").splitlines())
    Reader(command, capfd).follow(Block(name, "sh", examples, [["dry"]]))


def test_options_are_in_sections_with_the_main_ones_first(command):
    text = command("score", "--help")[1].partition("Arguments:")[2]
    places = [text.index(words) for words in ("LOG", "Options:", "--json", "laid out:", "--column", "CI job", "--max")]
    assert places == sorted(places)


def test_a_misspelt_command_gets_a_suggestion(command):
    assert "Did you mean 'score'?" in command("scor")[2]
    status, _, messages = command("robot", "chek")
    assert (status, "Did you mean 'check'?" in messages) == (2, True)


def test_methods_are_listed_by_what_they_need(command):
    chunks, sampler, retraining, _ = command("list", "methods")[1].split("\n\n")
    for group, heading, method in (
        (chunks, "chunks", "smooth"),
        (sampler, "sampler", "rtc"),
        (retraining, "train", "a2c2"),
    ):
        assert (heading in group.splitlines()[0], f"\n  {method} " in group) == (True, True)


@pytest.mark.parametrize("module", ["traceback", "typer", "numpy", "pyarrow"])
def test_ctrl_c_during_start_up_gives_no_traceback(module):
    run = python(CTRL_C_AT_IMPORT.format(module), "score", "log.csv")
    assert (run.returncode, run.stderr.strip()) == (130, "")


def test_the_overview_imports_no_command():
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import delaybench.cli.main as m; m.main()"
    assert {"numpy", "pydantic", "typer"} & set(python(code, "--help").stdout.split()) == {"typer"}
