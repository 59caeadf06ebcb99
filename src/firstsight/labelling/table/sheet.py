"""A table's text as cells that can be changed and written back, and the file that holds it."""

import csv
import io
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from firstsight.data.tables.columns import Table, parse
from firstsight.errors import FirstsightError
from firstsight.utils.files import copy_access, write_new
from firstsight.utils.spreadsheet import cell

SUFFIXES = {".csv": ",", ".tsv": "\t"}
_LAST_LINE = "end"

Row = dict[int, str]  # a column keeps its key when others are added or dropped


@dataclass
class Sheet:
    title: str  # the lines above the header
    headings: dict[int, str]  # in order
    rows: list[Row]
    separator: str

    @classmethod
    def of(cls, table: Table, content: bytes) -> "Sheet":
        path, text, title = Path(table.path), content.decode("utf-8-sig"), ""
        if table.separator != " ":
            # An open quote takes in all the rest of the file, even a line that is added to it.
            *above, (_, last) = parse(path, f"{text}\n{_LAST_LINE}", table.separator)
            if last != [_LAST_LINE]:
                line = above[-1][0] + 1 if above else 1
                raise FirstsightError(f"{path}, line {line}: a quote is left open. Close it.")
            ends = [line for line, _ in above]
            header = next((i for i, (_, cells) in enumerate(above) if cells == table.headings), 0)
            lines = io.StringIO(text, newline="").readlines()
            title = "".join(lines[: ends[header - 1]]) if header else ""
        rows = [dict(enumerate(cells)) for _, cells in table.rows]
        separator = table.separator.strip(" ") or SUFFIXES[path.suffix.lower()]
        return cls(title, dict(enumerate(table.headings)), rows, separator)

    def copy(self) -> "Sheet":
        return replace(self, headings=dict(self.headings), rows=[dict(row) for row in self.rows])

    def column(self, heading: str, before: int | None = None) -> int:
        """The key of the column with that heading, which is added if there is none."""
        for key, known in self.headings.items():
            if known == heading:
                return key
        pairs, key = list(self.headings.items()), max(self.headings) + 1
        pairs.insert(
            len(pairs) if before is None else list(self.headings).index(before), (key, heading)
        )
        self.headings = dict(pairs)
        return key

    def drop(self, key: int) -> None:
        del self.headings[key]
        for row in self.rows:
            row.pop(key, None)

    def as_bytes(self, escaped: Collection[int]) -> bytes:
        """The `escaped` columns are kept from running as formulas. The rest stay as they are."""
        (text := io.StringIO()).write(self.title)
        writer = csv.writer(text, delimiter=self.separator)
        writer.writerows(
            [cell(row.get(k, "")) if k in escaped else row.get(k, "") for k in self.headings]
            for row in [self.headings, *self.rows]
        )
        # Excel needs a byte-order mark to read more than ASCII.
        return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")


def back_up(path: Path, content: bytes) -> None:
    """As NAME.bak, or NAME.2.bak and so on if that holds something else."""
    for number in count(1):
        backup = path.with_name(f"{path.name}{f'.{number}' * (number > 1)}.bak")
        try:
            if write_new(backup, content):
                return copy_access(path, backup)
        except OSError as error:
            raise FirstsightError(f"Cannot write {backup}: {error.strerror}.") from error
        with suppress(OSError):
            if backup.read_bytes() == content:
                return
