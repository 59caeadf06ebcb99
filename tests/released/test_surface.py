"""What a release offered keeps working. Lines are added to surface.txt, and never taken out."""

from pathlib import Path

from tests.released.surface import surface


def test_all_that_was_released_is_still_there(tmp_path):
    promised = set(Path(__file__).with_name("surface.txt").read_text().splitlines())
    assert len(promised) > 500
    assert promised - surface(tmp_path) == set()
