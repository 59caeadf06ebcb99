import json
from pathlib import Path

import pytest
import yaml

import firstsight
from firstsight.utils.text import quoted_for_windows


def test_the_command_a_run_and_the_citation_give_one_version(command, saved_run):
    citation = yaml.safe_load((Path(__file__).parents[1] / "CITATION.cff").read_bytes())
    record = json.loads((saved_run / "run.json").read_bytes())
    assert command("--version")[1].split() == ["firstsight", firstsight.__version__]
    assert citation["version"] == record["versions"]["firstsight"] == firstsight.__version__


@pytest.mark.parametrize(
    ("word", "typed"),
    [
        (r"C:\été\run", r"C:\été\run"),
        (r"C:\My photos", r'"C:\My photos"'),
        ("C:\\My photos\\", r'"C:\My photos\\"'),
        ("R&D", '"R&D"'),
        ("--channels=1,2", '"--channels=1,2"'),
        ('12" pipe', '"12"" pipe"'),
        ("", '""'),
    ],
)
def test_commands_are_quoted_as_windows_reads_them(word, typed):
    assert quoted_for_windows(word) == typed
