"""Flags that several commands share."""

from collections.abc import Callable
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from firstsight.errors import import_extra

DATA_HELP = "Class folders, a table of labels, a labelling tool's export, or an .npz."


def flag(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def switch(name: str, help: str) -> Any:
    return typer.Option(name, help=help, show_default=False)


Data = Annotated[Path, typer.Argument(metavar="DATA", help=DATA_HELP)]
ModelPath = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A run's folder, or its model file.")
]
Force = Annotated[bool, switch("--force", "Replace what is already there.")]
Json = Annotated[bool, switch("--json", "Print JSON.")]
Quiet = Annotated[bool, switch("--quiet", "Show no progress, and only critical warnings.")]
Strict = Annotated[bool, switch("--strict", "Stop at the first file that would be skipped.")]
Threads = Annotated[int | None, flag("N", "Threads to use (default: one for each core).")]
Device = Annotated[str, flag("cpu|cuda", "Where the backbone runs (default: cpu).")]
Exclude = Annotated[list[str] | None, flag("GLOB", "Leave out matching files. Repeatable.")]
Cluster = Annotated[str | None, flag("ADDRESS", "A Dask scheduler to spread work over, or local.")]
Log = Annotated[
    Path | None, flag("FILE", "Add a line for each answer, with the time, the model and the hash.")
]
Port = Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 picks a free port.")]

# Groups of settings: for each, its type, its value's name in the help, and the help.
Group = dict[str, tuple[Any, str, str]]
FEATURES: Group = {
    "features": (str, "NAME", "dinov2-small, dinov2-base, siglip2-base, siglip-base, pixels, hog, "
                 "edges, timm:NAME, an .onnx file or a folder of weights. A+B combines two. In "
                 "train, A,B compares them."),
    "size": (int, "PIXELS", "Larger sees more of an image, and is slower. DINOv2's is 224."),
}  # fmt: skip
READING: Group = {
    "exclude": (list[str], "GLOB", "Leave out matching files and folders. Repeatable."),
    "classes": (str, "top|leaf", "Which of nested folders is the class (default: top)."),
    "label_pattern": (str, "REGEX", "Take labels from file names: the part in brackets."),
    "ignore_label": (list[str], "NAME", "Leave out this label. Repeatable."),
    "merge": (list[str], "A,B=C", "Make classes A and B one class, named C. Repeatable."),
    "group_pattern": (str, "REGEX", "Images whose paths give the same match stay together."),
    "keep": (list[str], "WHAT", "Use what would be left out or put right: leaks, conflicts, "
             "masks, placeholders, spellings, answers or all."),
    "related": (str, "all|copies|none", "Which like images stay together (default: all)."),
}  # fmt: skip
TABLES: Group = {
    "images": (Path, "DIR", "Where the table's images are (default: beside it)."),
    "image_column": (str, "NAME", "The table's column of image names."),
    "label_column": (str, "NAME", "The table's column of labels."),
    "group_column": (str, "NAME", "Rows with one value in this column stay together. Or none."),
    "split_column": (str, "NAME", "The column of splits. NAME=VALUE tests on that value's rows, "
                     "and none ignores any such column."),
}  # fmt: skip
CHANNELS: Group = {"channels": (str, "LIST", "Which bands to use, such as 4,3,2 (default: all).")}
EFFORT: Group = {
    "effort": (str, "LEVEL", "quick, standard (default) or best."),
    "max_size": (str, "SIZE", "The largest that the export may be, such as 15MB."),
}
KINDS: Group = {
    "normal": (str, "CLASS", "Find defects. This names the good images, the only ones learned."),
    "false_alarms": (float, "SHARE", "The good images that a detector may flag (default: 0.05)."),
    "target": (str, "KIND", "classes, tags, numbers or grades (default: as the labels are)."),
}
RARE_CLASSES: Group = {
    "min_recall": (list[str], "CLASS=0.95", "Catch at least this share of a class. Repeatable."),
    "class_weight": (list[str], "WEIGHT", "balanced, or CLASS=W. Repeatable."),
}
SPLITTING: Group = {
    "val": (Path, "DATA", "A validation set, in place of folds."),
    "test": (Path, "DATA", "A test set, in place of a split."),
    "test_size": (float, "SHARE", "Share to hold out (default: 0.2). 0 trains on all."),
    "folds": (int, "N", "Folds for cross-validation (default: 5)."),
    "shots": (int, "N", "Train on only N images of each class."),
    "seed": (int, "N", "Seed for the splits (default: 0)."),
}
SEARCH: Group = {
    "classifier": (str, "LIST", "knn, svm or softmax, or for numbers knn or ridge (default: all)."),
    "scale": (str, "LIST", "none, center, standard or whiten."),
    "reduce": (str, "LIST", "Fewer features: pca:128, nca:32, random:256 or none."),
    "k": (str, "LIST", "Neighbours that vote, such as 1,3,5."),
    "metric": (str, "LIST", "l1, l2 or cosine."),
    "vote": (str, "LIST", "uniform, distance or dino."),
    "search": (str, "HOW", "exact (default), or approximate with the ann extra."),
    "reg": (str, "LIST", "Strength of the penalty, such as 1e-3,1e-2."),
    "l1_ratio": (str, "LIST", "0 is L2 (default), 1 is L1, between is elastic net."),
}
_HEADINGS = {
    "Most people need only": ["output", "force", "normal", *EFFORT, "fine_tune", "help"],
    "Training again": ["from_run", "add"],
    "What to aim for": [*RARE_CLASSES, "false_alarms", "target"],
    "Features": [*FEATURES],
    "Reading the data": [*READING, *CHANNELS, "strict"],
    "Reading a table": [*TABLES],
    "Splitting": [*SPLITTING],
    "The search (in a LIST, one value fixes a setting, and several with commas are tried)": [
        *SEARCH
    ],
    "Running": ["threads", "device", "cluster", "as_json", "quiet"],
}


class GroupedHelp(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        records = {one.name: one.get_help_record(ctx) for one in self.get_params(ctx)}
        for heading, names in ({"Arguments": ["data"]} | _HEADINGS).items():
            with formatter.section(heading):
                formatter.write_dl([records[name] for name in names])


def taking(*groups: Group) -> Callable[[Any], Any]:
    """Gives a command those flags, in the place of its **settings. An absent one is None."""

    def add(command: Any) -> Any:
        *own, _ = signature(command).parameters.values()
        for name, (kind, metavar, help) in (entry for group in groups for entry in group.items()):
            option = Annotated[kind | None, flag(metavar, help)]  # type: ignore[valid-type]
            own.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=option))
        command.__signature__ = signature(command).replace(parameters=own)
        return command

    return add


def need_the_server(command: str) -> None:
    for module in ("fastapi", "uvicorn", "python_multipart"):
        import_extra(module, "serve", command)
