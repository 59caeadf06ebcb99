"""Each student below is a right layer, written otherwise than ours, with a slip typed into it."""

import numpy as np
import pytest

from firstsight import FirstsightError, course

SOURCES = {}
SOURCES["dropout"] = """
def forward(x, param):
    p = param["p"]
    if param["mode"] == "test":
        return x, (p, None)
    keep = np.random.rand(*x.shape) < p
    return x * keep / p, (p, keep)
def backward(dout, cache):
    p, keep = cache
    return dout if keep is None else dout * keep / p
"""
SOURCES["stochastic_depth"] = """
def forward(x, branch, param):
    p = param["p"]
    if param["mode"] == "test":
        return x + branch, None
    keep = np.random.rand(len(x), 1, 1, 1) < p
    return x + branch * keep / p, (p, keep)
def backward(dout, cache):
    p, keep = cache
    return dout, dout * keep / p
"""
SOURCES["batchnorm"] = """
def forward(x, gamma, beta, param):
    m, eps = param["momentum"], param["eps"]
    mean, var = param["running_mean"], param["running_var"]
    if param["mode"] == "train":
        mean, var = x.mean(axis=0), x.var(axis=0)
        param["running_mean"] = m * param["running_mean"] + (1 - m) * mean
        param["running_var"] = m * param["running_var"] + (1 - m) * var
    std = np.sqrt(var + eps)
    return gamma * (x - mean) / std + beta, (x, x - mean, std, gamma)
def backward(dout, cache):
    x, centred, std, gamma = cache
    dnorm = dout * gamma
    dvar = -0.5 * (dnorm * centred).sum(axis=0) / std**3
    dmean = -dnorm.sum(axis=0) / std
    dx = dnorm / std + dvar * 2 * centred / len(x) + dmean / len(x)
    return dx, (dout * centred / std).sum(axis=0), dout.sum(axis=0)
"""
SOURCES["fractional_max_pool"] = """
def starts(size, count, param):
    steps = [2] * (size - 1 - count) + [1] * (2 * count - size)
    if param["mode"] == "train":
        steps = np.random.permutation(steps)
    return np.cumsum([0, *steps])
def forward(x, param):
    rows, columns = (starts(*sizes, param) for sizes in zip(x.shape[2:], param["output_size"]))
    out = np.zeros((*x.shape[:2], len(rows), len(columns)))
    for i, j in np.ndindex(out.shape[2:]):
        window = x[:, :, rows[i] : rows[i] + 2, columns[j] : columns[j] + 2]
        out[:, :, i, j] = window.max(axis=(2, 3))
    return out, (x, out, rows, columns)
def backward(dout, cache):
    x, out, rows, columns = cache
    dx = np.zeros(x.shape)
    for i, j in np.ndindex(out.shape[2:]):
        at = np.s_[:, :, rows[i] : rows[i] + 2, columns[j] : columns[j] + 2]
        won = x[at] == out[:, :, i, j, None, None]
        dx[at] += won * dout[:, :, i, j, None, None]
    return dx
"""
DROPOUT, DEPTH, NORM, POOL = SOURCES


def checked(layer, *edits):
    source = SOURCES[layer]
    for old, new in edits:
        assert old in source
        source = source.replace(old, new)
    exec(source, scope := {"np": np})
    return course.check_layer(scope["forward"], scope["backward"], layer)


@pytest.mark.parametrize("layer", SOURCES)
def test_the_reference_passes_by_its_name_and_the_random_state_is_left_alone(layer, capsys):
    np.random.seed(5)
    assert course.check_layer(*(getattr(course, f"{layer}_{w}") for w in ("forward", "backward")))
    assert "match the reference" in capsys.readouterr().out
    assert np.random.random() == np.random.RandomState(5).random()


@pytest.mark.parametrize(
    ("layer", "edits"),
    [
        *((layer, []) for layer in SOURCES),
        (DROPOUT, [("rand(*x.shape)", "default_rng().random(x.shape)")]),
        (DROPOUT, [("x * keep / p", "(x * keep / p).astype('f')")]),
        (DEPTH, [("x + branch * keep / p", "(x + branch * keep / p).astype('f')")]),
        (DEPTH, [("len(x), 1, 1, 1", ""), (" / p", ""), ("x + branch,", "x + p * branch,")]),
        (NORM, [("(1 - m) * var", "(1 - m) * x.var(axis=0, ddof=1)")]),
    ],
)  # fmt: skip
def test_a_right_layer_passes(layer, edits):
    assert checked(layer, *edits).slips == []


@pytest.mark.parametrize(
    ("layer", "old", "new", "words"),
    [
        (DROPOUT, "< p", "> p", "chance to keep, not to drop"),
        (DROPOUT, "< p", "< 2", "drops nothing"),
        (DROPOUT, "< p", "< 0.5", "should keep 62%"),
        (DROPOUT, "< p", "< 0", "keeps 0%"),
        (DROPOUT, "rand(", "randn(", "Use rand"),
        (DROPOUT, "*x.shape", "x.shape[1]", "whole rows or columns"),
        (DROPOUT, "np.random.", "np.random.RandomState(0).", "same mask"),
        (DROPOUT, " / p", "", "not divided by p"),
        (DROPOUT, " / p", " / (1 - p)", "divided by 1 - p"),
        (DROPOUT, " / p", " * p", "multiplied by p"),
        (DROPOUT, " / p", " * 2", "multiplied by 2, and not by 1.6"),
        (DROPOUT, '== "test"', '== "eval"', "A test drops"),
        (DROPOUT, "return x,", "return x * p,", "test output is multiplied by p"),
        (DROPOUT, "return dout if", "return dout / p if", "test gradient is divided by p"),
        (DROPOUT, "dout * keep / p", "dout * keep", "lacks the factor 1 / p"),
        (DROPOUT, "dout * keep / p", "dout", "ignores the mask"),
        (DROPOUT, "dout * keep", "dout * (np.random.rand(*dout.shape) < p)", "new mask"),
        (DROPOUT, "dout * keep / p", "np.multiply(dout, keep / p, out=dout)", "in place"),
        (DEPTH, "< p", "> p", "chance to keep, not to drop"),
        (DEPTH, "< p", "< 2", "drops nothing"),
        (DEPTH, "len(x), 1, 1, 1", "*x.shape", "single values"),
        (DEPTH, "np.random.", "np.random.RandomState(0).", "same mask"),
        (DEPTH, "x + branch * keep", "(x + branch) * keep", "drops the shortcut"),
        (DEPTH, "x + branch * keep / p", "np.where(keep, (x + branch) / p, x)", "shortcut by p"),
        (DEPTH, " / p", "", "not divided by p"),
        (DEPTH, '== "test"', '== "eval"', "A test drops"),
        (DEPTH, "x + branch,", "x + p * branch,", "scaled it already"),
        (DEPTH, "x + branch,", "x,", "lacks the branch"),
        (DEPTH, "return dout,", "return dout * keep / p,", "shortcut's gradient is masked"),
        (DEPTH, "dout * keep / p", "dout", "ignores the mask"),
        (DEPTH, "dout * keep / p", "dout * keep", "lacks the factor 1 / p"),
        (DEPTH, "dout * keep", "dout * (np.random.rand(*keep.shape) < p)", "new mask"),
        (NORM, "x.var(axis=0)", "x.var(axis=0, ddof=1)", "by N - 1"),
        (NORM, "x.mean(axis=0), x.var(axis=0)", "x.mean(), x.var()", "for all features"),
        (NORM, "mean, var = x.mean(axis=0), x.var(axis=0)", "pass", "uses the running averages"),
        (NORM, "    std =", "    mean, var = x.mean(0), x.var(0)\n    std =", "test output uses"),
        (NORM, 'param["running_mean"] = m', "_ = m", "running_mean is not updated"),
        (NORM, 'param["momentum"]', '1 - param["momentum"]', "weights swapped"),
        (NORM, "(1 - m) * var", "(1 - m) * var**0.5", "averages the standard deviation"),
        (NORM, "    return g", '    param["running_var"] += param["mode"] == "test"\n    return g',
         "A test changes"),
        (NORM, "np.sqrt(var + eps)", "np.sqrt(var) + eps", "outside the square root"),
        (NORM, "np.sqrt(var + eps)", "var + eps", "divides by the variance"),
        (NORM, " + beta", "", "lacks the shift"),
        (NORM, " + dvar * 2 * centred / len(x) + dmean / len(x)", "", "as constants"),
        (NORM, "dvar * 2", "0", "path through the variance"),
        (NORM, " + dmean / len(x)", "", "path through the mean"),
        (NORM, " / len(x)", "", "lacks the 1 / N"),
        (NORM, "dout * gamma", "dout", "lacks the factor gamma"),
        (NORM, "dout * centred / std", "dout * x", "should use the normalised x"),
        (NORM, "dout.sum", "dout.mean", "beta is a mean"),
        (NORM, "dvar * 2", "dvar", "and should be"),
        (POOL, "window.max", "window.mean", "not its mean"),
        (POOL, "window.max", "window.min", "first window does not give the largest"),
        (POOL, "window.max(axis=(2, 3))", "window[:, :, 1, 1]", "not the largest"),
        (POOL, "axis=(2, 3)", "axis=(2, 3), initial=0", "at -inf"),
        (POOL, "axis=(2, 3)", "axis=(0, 2, 3)", "mixes images"),
        (POOL, "(size - 1 - count) + [1] * (2 * count - size)", "2 + [1] * (count - 3)", "an edge"),
        (POOL, "np.random.permutation(steps)", "np.roll([3, 0, *steps[1:-1]], np.random.choice(5))",
         "1 or 2 after"),
        (POOL, '== "train"', '== "never"', "always uses the same windows"),
        (POOL, '== "train"', '!= "never"', "A test draws"),
        (POOL, "dx[at] +=", "dx[at] =", "overwritten"),
        (POOL, "won * dout", "dout", "won no window"),
        (POOL, "won * dout[:, :, i, j, None, None]", "won", "not multiplied by dout"),
    ],
)  # fmt: skip
def test_a_slip_is_named_and_nothing_else(layer, old, new, words):
    """A slip that spoils both the training and the test is named for each."""
    verdict = checked(layer, (old, new))
    assert not verdict
    assert all(words in slip for slip in verdict.slips), str(verdict)


@pytest.mark.parametrize(
    ("layer", "old", "new", "cause"),
    [
        (DROPOUT, "(x, param)", "(x, p, mode)", r"take \(x, param\)"),
        (DROPOUT, "(dout, cache)", "(dout)", r"take \(dout, cache\)"),
        (DROPOUT, " / p, (p, keep)", " / p", r"return \(out, cache\)"),
        (DROPOUT, "return x,", "return None,", 'out in mode "test" is None'),
        (DEPTH, "return dout, ", "return ", "return dx, dbranch"),
        (NORM, "dout.sum(axis=0)", "dout.sum(axis=1)", r"dbeta must have shape \(4,\), not \(7,\)"),
    ],
)
def test_an_answer_of_the_wrong_form(layer, old, new, cause):
    with pytest.raises(FirstsightError, match=cause):
        checked(layer, (old, new))


def test_the_wrong_call_is_told_the_right_one():
    with pytest.raises(FirstsightError, match="Say which layer"):
        course.check_layer(lambda x, param: (x, None), course.dropout_backward)
    for arguments in ([course.batchnorm_forward], [lambda x, param: x, course.dropout_backward]):
        with pytest.raises(FirstsightError, match="call check_layer"):
            course.check(*arguments)
