import pytest

from arraytree.cli.main import main
from arraytree.io import csv_file, stream


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder. Returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def shrink(monkeypatch):
    """From its call on, a batch has about so many cells, and a block of CSV a few lines."""

    def shrink(cells):
        monkeypatch.setattr(stream, "BATCH_CELLS", cells)
        monkeypatch.setattr(csv_file, "BLOCK_CHARACTERS", 64)
        monkeypatch.setattr(csv_file, "LONGEST_ROW", 500)

    return shrink
