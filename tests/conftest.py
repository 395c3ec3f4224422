import logging
import sys

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture
def command(monkeypatch, capfd, tmp_path):
    """Runs `delaybench ...` in this process, from `tmp_path`; gives its exit status, output and messages."""
    from delaybench.cli.main import main

    monkeypatch.chdir(tmp_path)
    logger = logging.getLogger("delaybench")

    def run(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["delaybench", *map(str, arguments)])
            patch.setattr(logger, "handlers", [])
            patch.setattr(logger, "propagate", True)
            with pytest.raises(SystemExit) as ending:
                main()
        return ending.value.code, *capfd.readouterr()

    return run
