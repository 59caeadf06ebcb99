"""Labelling, with each data set's own labels as the person."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import DATA, FIRSTSIGHT, dataset, features, groups, outer_folds, run, say, train_on
from PIL import Image
from sklearn.isotonic import isotonic_regression

from firstsight.data.files.hashes import content_hash
from firstsight.data.labels import BLIND, PERSON
from firstsight.features.cache import Cache
from firstsight.features.choose import choose_extractor
from firstsight.features.stream import cache_prefix
from firstsight.labelling.guessing.quick_model import QuickModel
from firstsight.labelling.table.ledger import Change
from firstsight.labelling.workbench import Workbench
from firstsight.settings.settings import Settings

SETS = ("trashnet", "clothing", "grocery")
UNEVEN_SETS = ("trashnet", "clothing", "tiles")
SCREENFUL = 36  # as on a laptop
DRAWN = """() => {
    const pictures = [...document.querySelectorAll(".tile img")];
    return pictures.length && pictures.every((picture) => picture.complete);
}"""
SCROLL = """async () => {
    const times = [];
    while (times.length < 600) {
        document.querySelector("#photos").scrollBy(0, 25);
        times.push(await new Promise(requestAnimationFrame));
    }
    return times;
}"""


@contextmanager
def pile_of(name, rows):
    """A workbench on links to those photos, with no sign of their classes. Its rows follow them."""
    with tempfile.TemporaryDirectory() as folder, Cache() as cache:
        for place, row in enumerate(rows):
            Path(folder, f"{place:06}.jpg").symlink_to(dataset(name).items[row])
        bench = Workbench(Path(folder), None, Settings(), cache)
        bench.load()
        yield bench


def answer(bench, rows, truth, source=PERSON):
    bench.ledger.apply([Change(row, truth[row], "", source) for row in rows])


def accuracy(bench, rows, truth, X, y):
    """Of the page's model, fitted on those rows of the pile, on the features X from outside it."""
    classes, codes = np.unique(truth[rows], return_inverse=True)
    learner = QuickModel.fit(bench.pile.features, rows, codes, len(classes))
    return np.mean(classes[learner.logits(bench.pile.features.space(X)).argmax(axis=1)] == y)


def labels_needed(trials=5):
    """Chosen labels that match 400 random ones. The blind sample trains nothing, and is apart."""
    shares = []
    for name in SETS:
        y, curves, levels, real = dataset(name).labels.values, [], [], []
        for trial in range(trials):
            pool, test = outer_folds(name)[trial % len(outer_folds(name))]
            random = np.random.default_rng(trial)
            outside = (features(name)[test], y[test])
            pool = random.permutation(pool)[: len(pool) * 9 // 10]
            with pile_of(name, pool) as bench:
                truth, curve = y[pool], []
                while len(bench.guesses().rows) < 400:
                    rows, is_blind = bench.next_batch(25)
                    answer(bench, rows, truth, BLIND if is_blind else PERSON)
                    chosen = bench.guesses().rows
                    curve += [(len(chosen), accuracy(bench, chosen, truth, *outside))]
                curves.append(np.interp(np.arange(25, 401), *np.transpose(curve)))
                draws = [random.permutation(len(pool))[:400] for _ in range(4)]
                levels += [accuracy(bench, rows, truth, *outside) for rows in draws]
            models = (train_on(name, pool[rows]).model for rows in (chosen[:200], draws[0]))
            real.append([np.mean(model.predict(outside[0]) == outside[1]) for model in models])
        curve, level = np.mean(curves, axis=0), np.mean(levels)
        needed = 25 + np.argmax(curve >= level) if curve.max() >= level else np.inf
        say(name, "400 random", level, "chosen needed", needed, "400 chosen", curve[-1])
        say("", "with train: 200 chosen, 400 random", *np.mean(real, axis=0))
        shares.append(needed / 400)
    say("share: geometric mean", np.exp(np.log(shares).mean()), "worst", max(shares))


def keys_for(wrong, truth, classes):
    """A click for each, then a key for each class among them. A new class is typed in full."""
    names = list(dict.fromkeys(truth[wrong]))
    return len(wrong) + sum(1 if name in classes else len(name) + 1 for name in names)


def keys():
    for overlooked in (0, 0.05, 0.1):
        keys_for_all_of_trashnet(overlooked)


def keys_for_all_of_trashnet(overlooked):
    """The person overlooks that share of the wrong guesses, and never opens the review."""
    truth = dataset("trashnet").labels.values
    random = np.random.default_rng(0)
    count = 0
    with pile_of("trashnet", range(len(truth))) as bench:
        while len((batch := bench.next_batch(SCREENFUL))[0]):
            (rows, is_blind), classes = batch, bench.ledger.classes
            guesses = np.array([photo["guess"] for photo in bench.describe(rows, not is_blind)])
            given = truth.copy()
            if guesses[0] is None:  # a key for each, as the cursor moves on by itself
                count += len(rows) + sum(len(name) for name in set(truth[rows]) - set(classes))
            else:
                is_fixed = (guesses != truth[rows]) & (random.random(len(rows)) > overlooked)
                count += keys_for(rows[is_fixed], truth, classes) + 1
                given[rows[~is_fixed]] = guesses[~is_fixed]
            answer(bench, rows, given, BLIND if is_blind else PERSON)
        right = np.mean([bench.ledger.entry(row).label == name for row, name in enumerate(truth)])
    say(
        overlooked,
        "overlooked: keys and clicks",
        count,
        "for each photo",
        count / len(truth),
        "right",
        right,
    )


def coverage(trials=12):
    """How often the interval holds the accuracy on all the photos outside the pile."""
    for name in SETS:
        y, held = dataset(name).labels.values, []
        for trial in range(trials):
            # Small piles share few photos, and so have different blind samples.
            pool = np.random.default_rng(trial).permutation(len(y))[:700]
            with pile_of(name, pool) as bench:
                while bench.standing().by_person < 200:
                    rows, is_blind = bench.next_batch(SCREENFUL)
                    answer(bench, rows, y[pool], BLIND if is_blind else PERSON)
                    if shown := not is_blind and bench.figures()["estimate"]:
                        guesses, others = bench.guesses(), np.setdiff1d(range(len(y)), pool)
                        logits = guesses.learner.logits(
                            guesses.features.space(features(name)[others])
                        )
                        true = np.mean(
                            np.array(guesses.classes)[logits.argmax(axis=1)] == y[others]
                        )
                        held.append(shown["interval"][0] <= true <= shown["interval"][1])
        say(name, "intervals shown", len(held), "held", np.mean(held))


def parted(name, share, random):
    """That share of the groups, and the others."""
    codes = np.unique(groups(name), return_inverse=True)[1]
    is_in = (random.random(codes.max() + 1) < share)[codes]
    return np.flatnonzero(is_in), np.flatnonzero(~is_in)


def labelling_session(name, trial, most):
    """After each screenful: the labels, the accuracy outside the pile, and the page's figures."""
    y = dataset(name).labels.values
    pool, outside = parted(name, 0.7, np.random.default_rng(100 + trial))
    with pile_of(name, pool) as bench:
        Z, steps = bench.pile.features.space(features(name)[outside]), []
        # The page counts near copies once.
        related = bench.pile.relations.related
        weights = 1 / np.bincount(related)[related]
        while len(bench.guesses().rows) < most and len((batch := bench.next_batch(SCREENFUL))[0]):
            answer(bench, batch[0], y[pool], BLIND if batch[1] else PERSON)
            guesses, figures = bench.guesses(), bench.figures()
            right = (
                np.array(guesses.classes)[guesses.learner.logits(Z).argmax(axis=1)] == y[outside]
            )
            held = [
                one["interval"][0] - 1e-9
                <= np.average(y[pool] == one["name"], weights=weights)
                <= one["interval"][1] + 1e-9
                for one in (figures["shares"] or {"classes": []})["classes"]
            ]
            is_enough = bool(figures["advice"] and figures["advice"]["is_enough"])
            steps.append((len(guesses.rows), right.mean(), is_enough, held))
    return steps


def stopping(trials=5, most=700):
    """The truth is the mean curve of the trials, made to rise. What is left is what `most` give."""
    sizes = np.arange(50, most + 1)
    for name in UNEVEN_SETS:
        sessions = [
            list(zip(*labelling_session(name, t, most), strict=True)) for t in range(trials)
        ]
        curve = isotonic_regression(np.mean([np.interp(sizes, *s[:2]) for s in sessions], axis=0))
        say(name, "under a point is left from", sizes[np.argmax(curve[-1] - curve < 0.01)])
        say(
            "",
            "100 more add under a point from",
            sizes[np.argmax(curve[100:] - curve[:-100] < 0.01)],
        )
        stops = [counts[said.index(True)] if any(said) else None for counts, _, said, _ in sessions]
        say("", "said stop at", stops)
        say("", "changes of mind, the first stop too", [int(np.diff(s[2]).sum()) for s in sessions])
        held = [one for session in sessions for step in session[3] for one in step]
        say("", "the page's shares held the truth", np.mean(held))


def made_up_pile(root, count, labelled):
    """Small JPEGs that are all different. Their cached features are trashnet's, with noise."""
    X = features("trashnet")
    y = dataset("trashnet").labels.values
    random = np.random.default_rng(0)
    prefix = cache_prefix(choose_extractor(None, None, []))
    lines = ["image,label"]
    noise = 0.3 * X.std(axis=0)
    (root / "photos").mkdir()
    with patch.dict(os.environ, FIRSTSIGHT_CACHE=str(root)), Cache() as cache:
        for number, row in enumerate(random.integers(len(X), size=count)):
            picture = Image.fromarray(random.integers(256, size=(12, 16, 3), dtype=np.uint8))
            picture.resize((320, 240)).save(path := root / f"photos/{number:06}.jpg")
            vector = X[row] + noise * random.standard_normal(X.shape[1], np.float32)
            cache.put(prefix + content_hash(path), vector.tobytes())
            lines += [f"{path.name},{y[row]}"] * (number < labelled)
    (root / "photos/labels.csv").write_text("\n".join(lines))


@contextmanager
def page_on(count, labelled):
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory(dir=DATA) as name, sync_playwright() as driver:
        made_up_pile(root := Path(name), count, labelled)
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(1_200_000)
        command = [*FIRSTSIGHT, "label", root / "photos", "--port", "0"]
        start = time.perf_counter()
        environment = os.environ | {"FIRSTSIGHT_CACHE": name}
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env=environment
        ) as server:
            try:
                page.goto(server.stderr.readline().split()[2])
                page.wait_for_function(DRAWN)
                say(count, "photos: first screen after", time.perf_counter() - start)
                yield page, server, start
            finally:
                server.terminate()


def confirm_times(page, count=8):
    times = []
    while len(times) < count:
        if not page.locator(".group:not(.plain)").count():  # a blind sample
            page.keyboard.press("Control+a")
            page.keyboard.press("1")
            page.wait_for_selector(".group:not(.plain)")
        page.wait_for_function(DRAWN)
        for tile in page.locator(".tile").all():
            tile.scroll_into_view_if_needed()
        time.sleep(0.3)
        first = page.locator(".tile").first.get_attribute("id")
        start = time.perf_counter()
        page.keyboard.press("Enter")
        page.wait_for_function(f"() => !document.getElementById('{first}') && ({DRAWN})()")
        times.append(time.perf_counter() - start)
    say("from Enter to the next screenful, drawn: median", np.median(times), "worst", max(times))


def next_batch():
    with page_on(10_000, 1000) as (page, _, _):
        page.wait_for_selector("#loading:empty", state="attached")
        page.reload()
        confirm_times(page)


def large_pile():
    with page_on(100_000, 1000) as (page, server, start):
        page.wait_for_selector("#loading:has-text('Reading images')")
        say("all features loaded after", time.perf_counter() - start)
        page.wait_for_selector("#loading:empty", state="attached")
        say("relatives found after", time.perf_counter() - start)
        page.reload()
        confirm_times(page)
        page.get_by_text("All photos").first.click()
        page.wait_for_selector(".sheet .tile")
        frames = np.diff(page.evaluate(SCROLL))
        say("scrolling, ms a frame: median", np.median(frames), "99th", np.quantile(frames, 0.99))
        peak = Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]
        say("tiles in the page", page.locator(".tile").count(), "peak MB", int(peak) * 1024e-6)


if __name__ == "__main__":
    run(labels_needed, keys, coverage, stopping, next_batch, large_pile)
