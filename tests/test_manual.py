"""The manual's commands and snippets, run on real photos. Its links, too."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer

import firstsight
from firstsight.cli import app
from firstsight.learners import backbones
from tests.helpers import blobs, server, shared

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
RUNNABLE = [page for page in PAGES if re.search("```(console|python)", page.read_text())]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
GOOD_SCORE = r"Test +([6-9]\d|100)\.\d% "
PRINTS = {
    "compare": "Verdict",
    "decide": "best constant answer|rate of alarms",
    "embed": "105",
    "evaluate": "Test +[23] of 3 ",
    "export": r"model.onnx|shipped",
    "predict": r"\.jpg\b.*\b(cardboard|paper|trash|fibre|good|defect|unsure|interval|expected)"
    "|90% interval|group,images",
    "similar": r"photos/trash/",
    "suggest": r"\d-\d\.jpg",
    "train": GOOD_SCORE + "|Recall is unknown|mean absolute error",
}


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def small_pictures():
    """The default backbones, at a third of their work."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backbones, "_SMALL_IMAGE", 10_000)
        patch.setattr(backbones, "_SMALL_SIZE", 84)
        patch.setattr(backbones, "_SECOND_SIZE", 80)
        yield


@pytest.fixture(scope="module")
def home(tmp_path_factory, backbone, small_pictures):
    """The files that the manual speaks of, and a cache of their features."""
    home, rows = tmp_path_factory.mktemp("manual"), ["image,label,patient"]
    for number, kind in enumerate(("cardboard", "paper", "trash")):
        photos = sorted(shared(f"trashnet-mini/{kind}").iterdir())
        for n, photo in enumerate(photos[:35]):
            name = f"photos/{kind}/visit{100 * number + n // 2}-{n}.jpg"
            rows.append(f"{name},{kind},{100 * number + n // 2}")
            for path in [home / name] + [home / f"pile/{number}-{n}.jpg"] * (n < 8):
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(photo, path)
        for folder, photo in zip(("inbox", "new-photos"), photos[-2:], strict=True):
            (home / folder / kind).mkdir(parents=True)
            shutil.copy(photo, home / folder / kind)
    for name in ("new.jpg", "photo.jpg"):
        shutil.copy(photos[-1], home / name)
    shutil.copytree(home / "pile", home / "good-photos", ignore=shutil.ignore_patterns("[12]-*"))
    tagged = [row.rsplit(",", 1)[0] + ";fibre" * ("trash" not in row) for row in rows[1:]]
    (home / "tags.csv").write_text("\n".join(["image,tags", *tagged]))
    for name, scale in (("spad", 10.5), ("severity", 1)):
        cells = (row.split(",") for row in rows[1:])
        measured = [f"{path},{plant},{scale * (int(plant) // 100)}" for path, _, plant in cells]
        (home / f"{name}.csv").write_text("\n".join([f"image,plant,{name}", *measured]))
    (home / "patients.csv").write_text("\n".join(rows))
    for name, array in zip(("features", "labels"), blobs(), strict=True):
        np.save(home / f"{name}.npy", array)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FIRSTSIGHT_CACHE", str(home / ".cache"))
        firstsight.train(home / "photos", features="dinov2-small", size=84, output=home / "run")
    return home


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.stem)
def test_its_commands_and_snippets_run(page, home, tmp_path, command, monkeypatch, capsys):
    own_run = ["run"] * (page.stem == "README")
    shutil.copytree(home, tmp_path / "home", ignore=shutil.ignore_patterns(".cache", *own_run))
    monkeypatch.chdir(tmp_path / "home")
    monkeypatch.setenv("FIRSTSIGHT_CACHE", str(home / ".cache"))
    names = {}
    for language, text in blocks(page):
        if language == "python":
            exec(text, names)
            printed = capsys.readouterr().out
            assert bool(printed) == ("print(" in text)
            assert not re.search(r"\bnan\b", printed)
        for example in text.split("$ firstsight ")[1:] * (language == "console"):
            line, *shown = example.splitlines()
            check_command(line, shown, command)


def check_command(line, shown, command):
    line, _, redirected = line.partition(" > ")
    if (words := shlex.split(line))[0] in ("label", "serve"):
        with server(*words) as client:
            assert client.get("/").is_success
        return
    status, output, errors = command(*words)
    assert status == 0, f"{line}: {errors}"
    assert re.search(PRINTS[words[0]], output), f"{line}: {output}"
    for expected in shown:
        assert re.search(whatever_the_figures(expected), output), f"{expected}: {output}"
    if redirected:
        Path(redirected).write_text(output)


def whatever_the_figures(line):
    """The manual shows runs on more photos, of more classes."""
    words = (re.sub(r"\d(\d|,|\\\.)*", r"[\\d,.]+", re.escape(word)) for word in line.split())
    return re.sub("glass|paper|trash", r"\\w+", r"\s+".join(words))


@each_page
def test_commands_that_are_too_large_to_run_have_real_flags(page):
    program = typer.main.get_command(app)
    for text in (text for language, text in blocks(page) if language == "sh"):
        for name, *words in map(shlex.split, re.findall(r"^firstsight (.*)", text, re.M)):
            assert program.commands[name].make_context(name, words).params


@each_page
def test_its_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
        path, _, anchor = target.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
