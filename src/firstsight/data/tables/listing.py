"""A table that names images to predict. It needs no labels."""

from pathlib import Path

from firstsight.data.dataset import Layout, Skipped
from firstsight.data.files.names import FileFinder
from firstsight.data.files.walk import list_images
from firstsight.data.tables.columns import Table, has_image_suffix, parse, read_text
from firstsight.data.tables.reading import open_table, rows_by_file, table_root


def listed_images(path: Path, layout: Layout) -> tuple[dict[Path, str | None], list[Skipped]]:
    """Each file, in the table's order, with its cell in --group-column. Then the missing ones."""
    root = table_root(path, layout)
    files = FileFinder(root, list_images(root, layout.exclude).images)
    table = _single_column(path) or open_table(path, layout, files)
    rows_of, missing = rows_by_file(table, layout, files)
    groups = [""] * len(table.rows)
    if layout.group_column:
        groups = table.cells(table.named(layout.group_column, "--group-column"))
    return {root / name: groups[rows[0]] or None for name, rows in rows_of.items()}, missing


def _single_column(path: Path) -> Table | None:
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return None
    rows = parse(path, read_text(path), "\t")
    names = [row for row in rows if len(row[1]) == 1 and has_image_suffix(row[1][0])]
    is_list = len(rows) - 1 <= len(names) > 0 and not any({*",;"} & {*c[0]} for _, c in rows[:1])
    return Table(path, ["1"], names, 0) if is_list else None
