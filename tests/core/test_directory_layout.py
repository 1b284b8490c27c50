"""Tests of the layout that labels clips by their paths, with and without a pattern."""

import re
import unicodedata
from pathlib import Path

import pytest

from helpers import NoteRecorder, create_distinct_files, list_dataset
from slr_core import DataError
from slr_core.datasets.discovery import load_dataset
from slr_core.plugin_tools import is_video


def get_sorted_fields(dataset, *fields):
    return sorted(tuple(getattr(clip, field) for field in fields) for clip in dataset.clips)


def test_directory_layout_ignores_unrelated_files(tmp_path):
    create_distinct_files(
        tmp_path, "x/book/1.mp4", "x/book/extra/2.MOV", "x/007/1.mp4", "loose.mp4"
    )
    create_distinct_files(
        tmp_path, "x/book/._1.mp4", "x/.DS_Store", "__MACOSX/x/book/1.mp4", "x/book/notes.txt"
    )
    (tmp_path / "x/book/up").symlink_to(tmp_path)
    dataset = list_dataset(tmp_path)
    assert get_sorted_fields(dataset, "id", "label") == [
        ("x/007/1", "007"),
        ("x/book/1", "book"),
        ("x/book/extra/2", "book"),
    ]
    assert dataset.unlisted == (tmp_path / "loose.mp4",)


def test_directory_layout_distinguishes_splits_from_labels(tmp_path):
    create_distinct_files(
        tmp_path, "Train/train/1.mp4", "validation/train/1.mp4", "test/test/1.mp4"
    )
    assert get_sorted_fields(list_dataset(tmp_path), "label", "split") == [
        ("test", "test"),
        ("train", "train"),
        ("train", "val"),
    ]
    create_distinct_files(tmp_path / "signs", "train/1.mp4", "test/1.mp4", "bus/1.mp4")
    assert get_sorted_fields(list_dataset(tmp_path / "signs"), "label", "split") == [
        ("bus", None),
        ("test", None),
        ("train", None),
    ]


def test_directory_layout_rejects_splits_as_labels(tmp_path):
    create_distinct_files(tmp_path, "train/yes_1.mp4", "test/yes_2.mp4")
    with pytest.raises(DataError, match=r"in split directories.*\{sign\}_#"):
        list_dataset(tmp_path)
    assert get_sorted_fields(list_dataset(tmp_path, pattern="{sign}_#"), "label", "split") == [
        ("yes", "test"),
        ("yes", "train"),
    ]


def test_directory_layout_uses_file_names_as_labels(tmp_path):
    create_distinct_files(
        tmp_path, "good morning.mp4", "good night.mp4", "Turkey.mp4", "turkey.mov", "cat.mp4"
    )
    notes = NoteRecorder()
    dataset = load_dataset(tmp_path, is_video, notes)
    assert dataset.labels == ["Turkey", "cat", "good morning", "good night"]
    assert "differ only in letter case or encoding: Turkey and turkey" in notes.text


@pytest.mark.parametrize(
    "names", ["IMG_1 IMG_2", "yes_ana yes_ivo no_ana", "1 2", "go go2 no no2", "a3f 9c1 intro e77"]
)
def test_directory_layout_requires_pattern_for_compound_file_names(tmp_path, names):
    create_distinct_files(tmp_path, *(f"{name}.mp4" for name in names.split()))
    with pytest.raises(DataError, match=r"labels of .* are ambiguous.*pattern='\{sign\}'"):
        list_dataset(tmp_path)
    assert list_dataset(tmp_path, pattern="{sign}").labels == sorted(names.split())


def test_directory_layout_reads_image_sequences(tmp_path):
    for clip in ("yes/take.1", "yes/take.2", "no/1", "no/2"):
        create_distinct_files(tmp_path, *(f"{clip}/{frame}.jpg" for frame in range(3)))
    create_distinct_files(tmp_path, "no/2.mp4")
    assert get_sorted_fields(load_dataset(tmp_path, is_video), "id", "label", "path") == [
        ("no/1", "no", tmp_path / "no/1"),
        ("no/2", "no", tmp_path / "no/2.mp4"),
        ("yes/take.1", "yes", tmp_path / "yes/take.1"),
        ("yes/take.2", "yes", tmp_path / "yes/take.2"),
    ]


@pytest.mark.parametrize(
    ("name", "source_path", "message"),
    [
        ("signs.zip", "signs.zip", "is an archive"),
        ("signs.tar.gz", "", "is an archive"),
        ("a.mp4", "a.mp4", "is one clip"),
        ("yes/a.json", "", r"no clips in a format.*\(1 \.json\).*Convert"),
    ],
)
def test_unsupported_path_error_names_the_cause(tmp_path, name, source_path, message):
    create_distinct_files(tmp_path, name)
    with pytest.raises(DataError, match=message):
        list_dataset(tmp_path / source_path)


def test_directory_layout_reads_signers_and_normalizes_labels(tmp_path):
    decomposed = unicodedata.normalize("NFD", "žuta")
    create_distinct_files(
        tmp_path, "ana/žuta/1.mp4", f"ivo/{decomposed}/1.mp4", "eva/Žuta /1.mp4", "ana/da/1.mp4"
    )
    dataset = list_dataset(tmp_path)
    assert (dataset.labels, dataset.signers) == (["da", "žuta"], ["ana", "eva", "ivo"])


def test_directory_layout_reads_signers_with_disjoint_labels(tmp_path):
    create_distinct_files(tmp_path, "ana/red/1.mp4", "ana/blue/1.mp4", "ivo/cat/1.mp4")
    expected = [("blue", "ana"), ("cat", "ivo"), ("red", "ana")]
    assert get_sorted_fields(list_dataset(tmp_path), "label", "signer") == expected


def test_directory_layout_accepts_numbered_dictionary_variants(tmp_path):
    labels = ["7", "finish", "help-variation-1", "help-variation-2", "walk"]
    create_distinct_files(tmp_path, *(f"{label}.mp4" for label in labels))
    assert list_dataset(tmp_path).labels == labels


@pytest.mark.parametrize(
    ("names", "pattern", "expected_labels"),
    [
        ("ana/hello ana/thanks ivo/hello", "{signer}/{sign}", ["hello", "thanks"]),
        ("hello/ana hello/ivo thanks/ana", "{sign}/{signer}", ["hello", "thanks"]),
        ("unpacked/hello unpacked/thanks", "{sign}", ["hello", "thanks"]),
        ("yes/rep-0/1 yes/rep-1/1 no/rep-0/1", "{sign}/*/*", ["no", "yes"]),
        ("yes/681/1 yes/682/1 no/683/1", "{sign}/*/*", ["no", "yes"]),
    ],
)
def test_ambiguous_layout_error_suggests_a_working_pattern(
    tmp_path, names, pattern, expected_labels
):
    create_distinct_files(tmp_path, *(f"{name}.mp4" for name in names.split()))
    with pytest.raises(DataError, match=re.escape(f"pattern='{pattern}'")):
        list_dataset(tmp_path)
    assert list_dataset(tmp_path, pattern=pattern).labels == expected_labels


@pytest.mark.parametrize(
    "names",
    ["yes/take no/take", "yes/yes yes/yes-slow no/no", "ana/yes/left ana/yes/right ivo/no/left"],
)
def test_directory_layout_accepts_take_names_without_digits(tmp_path, names):
    create_distinct_files(tmp_path, *(f"{name}.mp4" for name in names.split()))
    assert list_dataset(tmp_path).labels == ["no", "yes"]


@pytest.mark.parametrize("names", ["book/1 help/1 go/leave/1", "book help go/leave"])
def test_directory_layout_rejects_mixed_depths(tmp_path, names):
    create_distinct_files(tmp_path, *(f"{name}.mp4" for name in names.split()))
    with pytest.raises(DataError, match=r"different depths, such as book.* and go/leave"):
        list_dataset(tmp_path)


def test_directory_layout_rejects_still_images(tmp_path):
    create_distinct_files(
        tmp_path, *(f"{label}/{index}.jpg" for label in ("no", "yes") for index in range(3))
    )
    with pytest.raises(DataError, match=r"read as one clip\. Still images"):
        load_dataset(tmp_path, is_video)


@pytest.mark.parametrize(
    ("pattern", "template", "expected"),
    [
        ("{sign}#", "book{}", ("book", None)),
        ("#{sign}", "{}book", ("book", None)),
        ("{sign}_{signer}#", "book_ana{}", ("book", "ana")),
        ("{sign}_0#", "book_0{}", ("book", None)),
    ],
)
def test_pattern_matches_an_entire_number(tmp_path, pattern, template, expected):
    create_distinct_files(tmp_path, *(f"{template.format(number)}.mp4" for number in (1, 10, 123)))
    assert (
        get_sorted_fields(list_dataset(tmp_path, pattern=pattern), "label", "signer")
        == [expected] * 3
    )


@pytest.mark.parametrize("spelling", ["\uff41\uff4e\uff41", "ana\u200b", "\u200eAna"])
def test_unicode_variants_of_a_name_are_one_signer(tmp_path, spelling):
    create_distinct_files(tmp_path, "ana/yes/1.mp4", "ana/no/1.mp4", f"{spelling}/yes/1.mp4")
    assert list_dataset(tmp_path).signers == ["ana"]


def test_compatibility_characters_remain_distinct_labels(tmp_path):
    labels = ["2", "²", "②", "x2", "x²", "½", "1\u20442", "Ⅱ", "ii", "か", "カ", "ガ", "ß", "ss"]
    create_distinct_files(tmp_path, *(f"{label}/1.mp4" for label in labels), "ｶﾞ/2.mp4")
    assert list_dataset(tmp_path).labels == sorted(labels)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("ana_thank you_2.mp4", "{signer}_{sign}_*"),
        ("ana_thank you_2.mp4", "{signer}_{sign}_*.mp4"),
        ("ana thank you 2.mp4", "{signer} {sign} #"),
        ("thank you ana.mp4", "{sign} {signer}"),
        ("thank you/ana-2.mp4", "{signer}-*"),
        ("thank you/ana/2.mp4", "{sign}/{signer}/*"),
    ],
)
def test_pattern_extracts_label_and_signer(tmp_path, name, pattern):
    create_distinct_files(tmp_path, name)
    assert get_sorted_fields(list_dataset(tmp_path, pattern=pattern), "label", "signer") == [
        ("thank you", "ana")
    ]


def test_pattern_with_ambiguous_match_is_rejected(tmp_path):
    create_distinct_files(tmp_path, "ana_good_night_1.mp4")
    with pytest.raises(DataError, match="could be good or good_night"):
        list_dataset(tmp_path, pattern="{signer}_{sign}_*")


def test_directory_layout_rejects_split_as_signer(tmp_path):
    create_distinct_files(tmp_path, "train/yes/1.mp4", "holdout/yes/1.mp4")
    with pytest.raises(DataError, match="Name them train, val and test"):
        list_dataset(tmp_path)


def test_keypoints_shadow_video_but_videos_do_not_shadow_each_other(tmp_path):
    create_distinct_files(tmp_path, "a/1.mp4", "a/1.npy", "b/1.mp4", "b/1.mov")
    dataset = list_dataset(tmp_path)
    assert [clip.path.name for clip in dataset.clips] == ["1.npy", "1.mov", "1.mp4"]
    assert len({clip.id for clip in dataset.clips}) == 3


def test_pickle_does_not_shadow_other_formats(tmp_path):
    create_distinct_files(tmp_path, "a/1.mp4", "a/1.pkl", "a/2.pkl")
    dataset = load_dataset(tmp_path, Path.is_file)
    assert [clip.path.name for clip in dataset.clips] == ["1.mp4", "2.pkl"]
