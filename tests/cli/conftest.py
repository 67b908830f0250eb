import shlex

import pytest

from railkern.cli import main


@pytest.fixture
def railkern(tmp_path, monkeypatch, capsys):
    """Runs a command in its own folder. Returns its output, or its errors if it should fail."""
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        assert main(shlex.split(command)) == status
        run.output, run.errors = capsys.readouterr()
        return run.errors if status else run.output

    return run
