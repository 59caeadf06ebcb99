import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from firstsight.selection.splits.folds import FREE, cross_folds, stratified_group_split

items = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 25)), min_size=2, max_size=80)
seeds = st.integers(0, 99)


@given(items, st.floats(0.05, 0.95), seeds)
def test_groups_stay_whole_and_every_class_trains(pairs, share, seed):
    labels, groups = np.array(pairs).T
    parts = stratified_group_split(
        labels, groups, [1 - share, share], seed, first_part_has_all=True
    )
    assert not set(groups[parts == 0]) & set(groups[parts == 1])
    assert set(labels[parts == 0]) == set(labels)


@given(st.lists(st.integers(1, 60), min_size=2, max_size=6), st.floats(0.05, 0.5), seeds)
def test_each_class_is_shared_in_proportion(sizes, share, seed):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    parts = stratified_group_split(labels, np.arange(len(labels)), [1 - share, share], seed)
    assert np.abs(np.bincount(labels, parts) - share * np.array(sizes)).max() <= 0.5 + 1e-9


@given(items, st.integers(2, 7), seeds)
def test_folds_hold_a_row_out_once_and_never_split_a_group_or_strand_a_class(pairs, count, seed):
    labels, groups = np.array(pairs).T
    rows = np.arange(len(labels))[1:]
    folds = cross_folds(rows, labels, groups, count, seed)
    held_out = [row for fold in folds for row in fold.held_out]
    assert len(held_out) == len(set(held_out))
    for fold in folds:
        assert sorted([*fold.train, *fold.held_out]) == list(rows)
        assert not set(groups[fold.train]) & set(groups[fold.held_out])
        assert set(labels[fold.train]) == set(labels[rows])


@given(items, seeds)
def test_settled_rows_stay_and_new_relatives_follow_them(pairs, seed):
    labels, groups = np.array(pairs).T
    old = len(labels) // 2
    before = stratified_group_split(labels[:old], groups[:old], [0.7, 0.3], seed)
    settled = np.concatenate([before, np.full(len(labels) - old, FREE)])
    after = stratified_group_split(labels, groups, [0.7, 0.3], seed + 1, settled)
    assert list(after[:old]) == list(before)
    assert not set(groups[after == 0]) & set(groups[after == 1])


def test_the_seed_decides_the_split():
    labels, groups = np.arange(100) % 2, np.arange(100)
    first, again, other = (
        list(stratified_group_split(labels, groups, [0.8, 0.2], seed)) for seed in (0, 0, 1)
    )
    assert first == again != other
