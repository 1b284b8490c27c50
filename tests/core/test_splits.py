from collections import Counter
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slr_core import Clip, DataError, Dataset
from slr_core.datasets.splits import split_datasets
from slr_core.media.identity import Identity, Span


def split_dataset(dataset, method=None):
    clips = (
        replace(clip, identity=clip.identity | Identity((clip.digest,))) for clip in dataset.clips
    )
    return split_datasets([replace(dataset, clips=tuple(clips))], method)


def get_clip_ids(clips):
    return [clip.id for clip in clips]


def build_clips(label_count, signers, take_count):
    names = product(range(label_count), signers, range(take_count))
    return [Clip(str(name), Path(), str(name[0]), name[1], digest=str(name)) for name in names]


def get_split_sizes(split):
    return [len(clips) for clips in split.clips_by_split.values()]


def get_signers(split, split_name):
    return {clip.signer for clip in split.clips_by_split[split_name]}


def test_split_sizes_follow_held_out_fraction_for_both_methods():
    dataset = Dataset(tuple(build_clips(64, "abcdefghij", 5)), held_out=0.2)
    signer_split = split_dataset(dataset)
    assert [
        len(get_signers(signer_split, split_name)) for split_name in signer_split.clips_by_split
    ] == [
        6,
        2,
        2,
    ]
    random_split = split_dataset(dataset, "random")
    assert get_split_sizes(signer_split) == get_split_sizes(random_split) == [1920, 640, 640]
    assert set(Counter(clip.label for clip in random_split.clips_by_split["test"]).values()) == {10}


def test_split_of_three_signers_holds_one_out_for_test():
    split = split_dataset(Dataset(tuple(build_clips(10, "abc", 3))))
    assert len(get_signers(split, "test")) == 1
    assert get_signers(split, "train") == set("abc") - get_signers(split, "test")
    assert get_split_sizes(split) == [51, 9, 30]


def test_official_split_takes_missing_validation_from_train():
    clips = build_clips(4, [None], 25)
    official = [
        replace(clip, split="train" if index % 5 else "test") for index, clip in enumerate(clips)
    ]
    split = split_dataset(Dataset(tuple(official)))
    assert get_clip_ids(split.clips_by_split["test"]) == get_clip_ids(official[::5])
    assert get_split_sizes(split) == [68, 12, 20]


def test_official_split_drops_test_duplicate_from_train():
    clips = [
        replace(clip, split=clip.signer) for clip in build_clips(2, ["train", "val", "test"], 2)
    ]
    clips[0] = replace(clips[0], digest=clips[-1].digest)
    split = split_dataset(Dataset(tuple(clips)))
    assert (get_clip_ids(split.duplicates), get_split_sizes(split)) == ([clips[0].id], [3, 4, 4])


@pytest.mark.parametrize("method", ["official", "signer"])
def test_split_rejects_unsupported_method(method):
    with pytest.raises(DataError, match="split_by="):
        split_dataset(Dataset(tuple(build_clips(2, [None], 9))), method)


@given(
    st.lists(
        st.tuples(st.integers(0, 4), st.integers(0, 5), st.integers(0, 30)), min_size=1, max_size=90
    ),
    st.sampled_from([None, "random"]),
    st.randoms(),
)
def test_splits_are_disjoint_and_order_independent(rows, method, random):
    clips = [
        Clip(str(index), Path(), str(label), str(signer), digest=f"{label} {content}")
        for index, (label, signer, content) in enumerate(rows)
    ]
    split = split_dataset(Dataset(tuple(clips)), method)
    assert sum(get_split_sizes(split)) + len(split.duplicates) == len(clips)
    assert {clip.label for clip in split.clips_by_split["train"]} == {clip.label for clip in clips}
    for first, second in combinations(split.clips_by_split.values(), 2):
        assert not {clip.digest for clip in first} & {clip.digest for clip in second}
    if split.methods["test"] == ["signer"]:
        assert not get_signers(split, "test") & (
            get_signers(split, "train") | get_signers(split, "val")
        )
    random.shuffle(clips)
    shuffled_split = split_dataset(Dataset(tuple(clips)), method)
    assert set(shuffled_split.clips_by_split["test"]) == set(split.clips_by_split["test"])


def test_signer_with_two_clips_is_not_entire_test_split():
    for minor_signer in "cdefg":
        clips = build_clips(10, "ab", 10) + build_clips(2, minor_signer, 1)
        assert len(split_dataset(Dataset(tuple(clips))).clips_by_split["test"]) >= 100


def build_range_dataset(times):
    return Dataset(
        tuple(
            Clip(
                str(index),
                Path(),
                str(index % 4),
                start=start,
                end=end,
                digest=str(index),
                identity=Identity(spans=(Span("talk", start, end),)),
            )
            for index, (start, end) in enumerate(times)
        )
    )


def test_split_keeps_short_adjacent_ranges_together():
    times = [
        (10 * sentence + 0.3 * index, 10 * sentence + 0.3 * index + 0.2)
        for sentence in range(40)
        for index in range(7)
    ]
    split = split_dataset(build_range_dataset(times))
    sentences = [{clip.start // 10 for clip in clips} for clips in split.clips_by_split.values()]
    assert [len(sentence_ids) for sentence_ids in sentences] == [28, 6, 6]


def test_split_separates_long_adjacent_ranges():
    assert get_split_sizes(
        split_dataset(build_range_dataset([(2 * index, 2 * index + 2) for index in range(40)]))
    ) == [28, 6, 6]
