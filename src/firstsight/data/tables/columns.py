"""Finding the separator, the header and the columns of a label table."""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from posixpath import splitext

from firstsight.data.dataset import Layout
from firstsight.data.files.walk import IMAGE_SUFFIXES
from firstsight.errors import FirstsightError
from firstsight.utils.text import composed, some_of

# Each is tried in turn, against a heading in lower case with only its letters and digits.
IMAGE_HEADINGS = ("(image|img|photo|picture|file)s?(file)?(name|path|id)?|path|fname", "id|name")
LABEL_HEADINGS = (
    "labels?|class|category",
    "(label|class|category)name|target|species|breed|diagnosis|dx|choices?|tags?|y"
    "|genres?|classes|categories|findinglabels",
    "(label|class|category)id",
)
SOURCE, HASH = OWN_HEADINGS = "labelled_by", "image_hash"  # the columns that `label` adds
_SWALLOWED_ROW = re.compile(r"[\r\n].*\.(jpe?g|png|tiff?|webp|bmp|heic)\W*[,;]", re.IGNORECASE)
# A quoted cell may hold tabs or line breaks. With both, it would be swallowing rows.
_TAB_CELL = r'(?:"((?:[^"\t]|"")*|(?:[^"\r\n]|"")*)"|([^\t\r\n]*))(\t|\r\n?|\n|\Z)'
_ROWS_TO_SEARCH, _TEXT_TO_SEARCH = 100, 100_000

Rows = list[tuple[int, list[str]]]  # line numbers and cells


class Question(str):
    """A heading under which a labelling tool has put its annotators' answers."""


class _Unanswered(str):
    pass


UNANSWERED = _Unanswered()  # a blank that is no answer at all, where another means "no tags"


@dataclass(frozen=True)
class Table:
    path: Path | str
    headings: list[str]  # "1", "2", ... where there is no header
    rows: Rows  # with as many cells as there are headings
    image_column: int
    separator: str = ","

    @property
    def is_own(self) -> bool:
        return set(OWN_HEADINGS) <= set(self.headings)

    @property
    def has_header(self) -> bool:
        return self.headings != _numbers(len(self.headings))

    @property
    def image_cells(self) -> list[str]:
        return self.cells(self.image_column)

    def cells(self, column: int) -> list[str]:
        return [cells[column] for _, cells in self.rows]

    def named(self, name: str, flag: str) -> int:
        """The column that a flag names, by heading or by number from 1."""
        found = [i for i, heading in enumerate(self.headings) if plain(heading) == plain(name)]
        if len(found) == 1:
            return found[0]
        if not found and name.isdecimal() and 1 <= int(name) <= len(self.headings):
            return int(name) - 1
        raise FirstsightError(
            f"{flag} is {name!r}, and {self.path} has {len(found) or 'no'} columns of that name. "
            f"Its columns are: {some_of(self.headings, 20)}."
        )

    def matching(self, patterns: tuple[str, ...]) -> list[int]:
        return _matching(self.headings, patterns)


def read_text(path: Path, is_peek: bool = False) -> str:
    """A peek gives only the first lines."""
    try:
        with path.open("rb") as file:
            return b"".join(file.readlines(_TEXT_TO_SEARCH * is_peek)).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FirstsightError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error


def read_table(
    path: Path, layout: Layout, is_image: Callable[[str], bool], is_peek: bool = False
) -> Table:
    # The right separator is the one that sets the images' names apart.
    text, separators = read_text(path, is_peek), "\t,; "

    def fit(separator: str) -> tuple[int, int]:
        hits = _hits(parse(path, text[:_TEXT_TO_SEARCH], separator)[:_ROWS_TO_SEARCH], is_image)
        return max(hits, default=0), len(hits) * (separator != " ")  # spaces lose a tie

    rows = parse(path, text, separator := max(separators, key=fit))
    return replace(below_header(path, rows, layout, is_image, separator), separator=separator)


def below_header(
    path: Path, rows: Rows, layout: Layout, is_image: Callable[[str], bool], separator: str = ","
) -> Table:
    if max((len(cells) for _, cells in rows), default=0) < 2:
        raise FirstsightError(
            f"{path} needs a column of image names and one of labels, separated by commas, "
            "semicolons, tabs or spaces, and saved as CSV UTF-8."
        )

    for line, cells in rows:
        if any(_SWALLOWED_ROW.search(cell) for cell in cells):
            raise FirstsightError(
                f"{path}, up to line {line}: a cell holds other rows. Is a quote left open?"
            )
    start = _header_end(rows, layout, is_image)
    headings = rows[start - 1][1] if start else _numbers(len(rows[0][1]))
    body = []
    for line, cells in rows[start:]:
        if any(cells[len(headings) :]):
            raise FirstsightError(
                f"{path}, line {line}: {len(cells)} cells under {len(headings)} headings. "
                f"Put quotes around a value that contains {separator!r}."
            )
        if cells != headings:  # tables that were pasted together repeat their header
            body.append((line, (cells + [""] * len(headings))[: len(headings)]))
    return as_table(path, headings, body, layout, is_image)


def as_table(
    path: Path | str,
    headings: list[str],
    body: Rows,
    layout: Layout,
    is_image: Callable[[str], bool],
) -> Table:
    table = Table(path, headings, body, 0)
    if layout.image_column:
        return Table(path, headings, body, table.named(layout.image_column, "--image-column"))
    hits = _hits(body, is_image) + [0] * len(headings)
    # A row number may happen to match a file, so any column that holds file names comes first.
    columns = range(len(headings))
    are_names = [
        i
        for i in columns
        if _mostly(has_image_suffix, table.cells(i))
        or (
            (hits[i] > len(body) / 2 or i in table.matching(IMAGE_HEADINGS[:1]))
            and _mostly(lambda cell: bool(cell) and not cell.isdecimal(), table.cells(i))
        )
    ]
    most = max(hits[i] for i in are_names or columns)
    plausible = [i for i in are_names or columns if hits[i] >= most / 2]
    headed = [plausible[i] for i in _matching([headings[i] for i in plausible], IMAGE_HEADINGS)]

    def rank(column: int) -> tuple[bool, bool, int]:
        cells = table.cells(column)
        is_count = cells in (_numbers(len(cells)), ["0", *_numbers(len(cells) - 1)])
        return _mostly(has_image_suffix, cells), not is_count, hits[column]

    return Table(path, headings, body, max(headed or plausible, key=rank))


def _mostly(holds: Callable[[str], bool], cells: list[str]) -> bool:
    return sum(map(holds, cells)) > len(cells) / 2


def _numbers(count: int) -> list[str]:
    return [str(number + 1) for number in range(count)]


def _split_at_spaces(text: str) -> Rows:
    """Where the lines differ in length, names or labels hold spaces, and the suffix parts them."""
    lines = [(n, composed(line.strip())) for n, line in enumerate(text.splitlines(), start=1)]
    lines = [(n, line) for n, line in lines if line and not line.startswith("#")]
    rows = [(n, line.split()) for n, line in lines]
    has_spaced_names = any(has_image_suffix(cell) for _, cells in rows for cell in cells[1:-1])
    if has_spaced_names or len({len(cells) for _, cells in rows}) > 1:
        matches = [re.fullmatch(r"(.+?\.\w{3,4})\s+(.+)", line) for _, line in lines]
        if all(match and has_image_suffix(match[1]) for match in matches[1:-1]):
            rows = [
                (n, list(m.groups()) if m else cells)
                for (n, cells), m in zip(rows, matches, strict=True)
            ]
    return rows


def parse(path: Path, text: str, separator: str) -> Rows:
    if separator == " ":
        return _split_at_spaces(text)
    rows = _split_at_tabs(text) if separator == "\t" else _split_as_csv(path, text, separator)
    rows = [(n, [composed(cell.replace("\0", "").strip()) for cell in row]) for n, row in rows]
    return [(line, cells) for line, cells in rows if any(cells)]


def _split_as_csv(path: Path, text: str, separator: str) -> Rows:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        return [(reader.line_num, row) for row in reader]
    except csv.Error as error:
        raise FirstsightError(f"{path}, line {reader.line_num}: {error}.") from error


def _split_at_tabs(text: str) -> Rows:
    """A quote is plain text there, unless it wraps a whole cell as spreadsheets and R write it."""
    rows: Rows = [(1, [])]
    for quoted, bare, end in re.findall(_TAB_CELL, text):
        rows[-1][1].append(quoted.replace('""', '"') or bare)
        if end != "\t":
            rows.append((rows[-1][0] + quoted.count("\n") + 1, []))
    return rows


def _hits(rows: Rows, is_image: Callable[[str], bool]) -> list[int]:
    hits = [0] * max((len(cells) for _, cells in rows), default=0)
    for _, cells in rows:
        for column, cell in enumerate(cells):
            hits[column] += len(cells) > 1 and is_image(cell)
    return hits


def _header_end(rows: Rows, layout: Layout, is_image: Callable[[str], bool]) -> int:
    """How many rows are titles and header. The header is the likeliest row above the images."""
    flagged = {plain(name) for name in (layout.image_column, layout.label_column) if name}
    end, best = 0, (0, 0)
    for place, (_, cells) in enumerate(rows[:_ROWS_TO_SEARCH]):
        if len(cells) > 1 and any(is_image(cell) or has_image_suffix(cell) for cell in cells):
            break
        known = len(flagged & set(map(plain, cells))) + sum(
            bool(_matching(cells, patterns)) for patterns in (IMAGE_HEADINGS, LABEL_HEADINGS)
        )
        if (filled := sum(map(bool, cells))) > 1 and (known, filled) >= best:
            end, best = place + 1, (known, filled)
    return end


def has_image_suffix(cell: str) -> bool:
    return splitext(cell.partition("?")[0])[1].lower() in IMAGE_SUFFIXES


def _matching(headings: list[str], patterns: tuple[str, ...]) -> list[int]:
    for pattern in patterns:
        if found := [i for i, name in enumerate(headings) if re.fullmatch(pattern, plain(name))]:
            return found
    return []


def plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", composed(heading).casefold())
