"""Tests of index file parsing: manifest encodings, and the layouts of published data sets."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import corrupt_bytes, create_distinct_files, list_dataset
from slr_core import DataError
from slr_core.annotations import index_files


def get_sorted_fields(dataset, *fields):
    return sorted(tuple(getattr(clip, field) for field in fields) for clip in dataset.clips)


VALID_MANIFEST = (
    "path,label,signer,split,start,end\nv/a.mp4,None,007,train,1.5,2\nv/b.mp4,THIS/IT,NA,val,,\n"
)
EXPORT_VARIANTS = {
    "plain": VALID_MANIFEST,
    "semicolons and decimal commas": VALID_MANIFEST.replace(",", ";").replace("1.5", "1,5"),
    "tabs": VALID_MANIFEST.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + VALID_MANIFEST.replace("\n", "\r\n"),
    "old Mac line ends": VALID_MANIFEST.replace("\n", "\r"),
    "other case": VALID_MANIFEST.replace("path,label", "File Path,LABEL").replace("train", "Train"),
    "empty rows": VALID_MANIFEST.replace("\n", "\n,,,,,\n\n"),
    "title": "Our signs, spring\n\n" + VALID_MANIFEST,
    "backslashes": VALID_MANIFEST.replace("v/a.mp4", "V\\A.MP4"),
    "spaces and quotes": VALID_MANIFEST.replace(",None,", ', "None", '),
    "minutes": VALID_MANIFEST.replace("1.5", "0:01.5"),
}


@pytest.mark.parametrize("text", EXPORT_VARIANTS.values(), ids=EXPORT_VARIANTS)
def test_manifest_accepts_spreadsheet_export_variants(tmp_path, text):
    create_distinct_files(tmp_path, "v/a.mp4", "v/b.mp4")
    (tmp_path / "list.csv").write_bytes(text.encode())
    assert get_sorted_fields(
        list_dataset(tmp_path), "path", "label", "signer", "split", "start", "end"
    ) == [
        (tmp_path / "v/a.mp4", "None", "007", "train", 1.5, 2),
        (tmp_path / "v/b.mp4", "THIS/IT", "NA", "val", None, None),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (VALID_MANIFEST.replace("None", "").encode(), "line 2: the label is empty"),
        (VALID_MANIFEST.replace("val,", "later,").encode(), "line 3: the split is 'later'"),
        (VALID_MANIFEST.replace("1.5", "3").encode(), "line 2: the end is not after"),
        (VALID_MANIFEST.replace("1.5", '"1,500"').encode(), "line 2: the start is '1,500'"),
        (VALID_MANIFEST.replace("None", "yes, sir").encode(), "line 2: more cells"),
        (VALID_MANIFEST.replace("None", '"None').encode(), "line 2: .* quotation marks"),
        (VALID_MANIFEST.replace("None", "é").encode("cp1252"), "not UTF-8"),
        (VALID_MANIFEST.encode("utf-16"), "not UTF-8"),
        (b"path,label\n", "no rows"),
        (b"path,meaning\nv/a.mp4,yes\nv/b.mp4,no\n", "no label column"),
    ],
)
def test_invalid_manifest_error_names_the_cause(tmp_path, content, message):
    create_distinct_files(tmp_path, "v/a.mp4", "v/b.mp4")
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(DataError, match=f"list.csv.*{message}"):
        list_dataset(tmp_path)


def test_manifest_clips_from_one_file_have_distinct_ids_and_digests(tmp_path):
    create_distinct_files(tmp_path, "long.mp4")
    (tmp_path / "a.csv").write_text("path,label,start,end\nlong.mp4,a,0,1\nlong.mp4,b,1,2\n")
    first, second = list_dataset(tmp_path).clips
    assert first.id != second.id
    assert first.digest != second.digest


def test_manifest_over_size_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(index_files, "MAX_INDEX_BYTES", 10)
    (tmp_path / "list.csv").write_text(VALID_MANIFEST)
    with pytest.raises(DataError, match="over the limit"):
        list_dataset(tmp_path)


WLASL_INSTANCE = {"split": "test", "signer_id": 9, "frame_start": 51, "frame_end": 100}
WLASL_FULL_INDEX = json.dumps(
    [
        {"gloss": "book", "instances": [{"video_id": "00001", **WLASL_INSTANCE}]},
        {"gloss": "don't want", "instances": [{"video_id": "00002", **WLASL_INSTANCE}]},
    ]
)
WLASL_NSLT_INDEX = json.dumps({"00002": {"subset": "val", "action": [1, 1, 55]}})
INDEX_CONTENTS = {
    "WLASL_v0.3.json": WLASL_FULL_INDEX,
    "nslt_100.json": WLASL_NSLT_INDEX,
    "list.csv": VALID_MANIFEST,
    "train_labels.csv": "signer0_sample1,41\r\nsigner12_sample3,0\r\n",
}


def test_wlasl_trims_only_raw_downloads(tmp_path):
    create_distinct_files(
        tmp_path, "videos/00001.mp4", "raw_videos/00001.mp4", "raw_videos/00002.mp4"
    )
    (tmp_path / "WLASL_v0.3.json").write_text(WLASL_FULL_INDEX)
    assert get_sorted_fields(list_dataset(tmp_path), "id", "label", "signer", "start", "end") == [
        ("00001", "book", "9", None, None),
        ("00002", "don't want", "9", 2, 4),
    ]
    assert list_dataset(tmp_path, subset=1).labels == ["book"]


def test_wlasl_nslt_reads_labels_from_class_list(tmp_path):
    (tmp_path / "nslt_100.json").write_text(WLASL_NSLT_INDEX)
    with pytest.raises(DataError, match="wlasl_class_list"):
        list_dataset(tmp_path)
    (tmp_path / "wlasl_class_list.txt").write_text("0\tbook\r\n1\tthank you\r\n")
    assert get_sorted_fields(list_dataset(tmp_path), "label", "split", "digest") == [
        ("thank you", "val", None)
    ]


def test_autsl_uses_only_color_videos(tmp_path):
    create_distinct_files(
        tmp_path, "train/signer0_sample1_color.mp4", "train/signer0_sample1_depth.mp4"
    )
    (tmp_path / "train_labels.csv").write_text(INDEX_CONTENTS["train_labels.csv"])
    (tmp_path / "SignList_ClassId_TR_EN.csv").write_text(
        "ClassId,TR,EN\n0,abla,sister\n41,cay,tea\n"
    )
    present, absent = list_dataset(tmp_path).clips
    assert (present.path.name, present.label) == ("signer0_sample1_color.mp4", "cay")
    assert (absent.digest, absent.signer, absent.split) == (None, "12", "train")


def test_include_does_not_replace_missing_file_with_name_match(tmp_path):
    create_distinct_files(tmp_path, "A/1. sad/MVI_1.MOV")
    (tmp_path / "Train_Test_Split").mkdir()
    for name, word in (
        ("train_include", "1. sad"),
        ("test_include", "2. hot"),
        ("train_include50", "x"),
    ):
        row = f"Category,Word,Video,FilePath\nA,{word},MVI_1.MOV,A/{word}/MVI_1.MOV\n"
        (tmp_path / f"Train_Test_Split/{name}.csv").write_text(row)
    actual = [(clip.label, clip.split, bool(clip.digest)) for clip in list_dataset(tmp_path).clips]
    assert actual == [("2. hot", "test", False), ("1. sad", "train", True)]
    assert list_dataset(tmp_path, subset=50).labels == ["x"]


def test_asl_signs_has_signers_and_no_split(tmp_path):
    create_distinct_files(tmp_path, "files/26734/1.parquet")
    rows = "path,participant_id,sequence_id,sign\nfiles/26734/1.parquet,26734,1,blow\n"
    (tmp_path / "train.csv").write_text(rows)
    dataset = list_dataset(tmp_path)
    assert dataset.layout == "asl-signs"
    assert get_sorted_fields(dataset, "label", "signer", "split") == [("blow", "26734", None)]


def test_lsa64_parses_label_and_signer_from_file_name(tmp_path):
    create_distinct_files(
        tmp_path, "all/050_001_002.mp4", "all/038_010_001.mp4", "all/064_002_005.mp4"
    )
    assert get_sorted_fields(list_dataset(tmp_path), "label", "signer") == [
        ("Accept", "1"),
        ("Find", "2"),
        ("None", "10"),
    ]


@pytest.mark.parametrize(
    ("name", "index", "text", "clip", "clip_id"),
    [
        ("LSA64", "notes.txt", "", "050_001_002", "050_001_002"),
        ("AUTSL", "train.csv", "signer0_sample1,4", "signer0_sample1_color", "signer0_sample1"),
        ("ASL Citizen", "a.csv", "Participant ID,Video file,Gloss\nP1,{},A", "4.7-A", "4.7-A"),
        ("INCLUDE", "a.csv", "Category,Word,Video,FilePath\nA,1. b,c,{}", "A/1. b/c", "A/1. b/c"),
        (
            "asl-signs",
            "train.csv",
            "path,participant_id,sequence_id,sign\n{},26,1,blow",
            "26/1",
            "train_landmark_files/26/1",
        ),
    ],
)
def test_published_clip_ids_are_identical_across_copies(tmp_path, name, index, text, clip, clip_id):
    for root, file in (
        (tmp_path / "one", f"{clip}.mp4"),
        (tmp_path / "two", f"extracted/{clip}.npy"),
    ):
        create_distinct_files(root, file)
        (root / index).write_text(text.format(file))
        dataset = list_dataset(root)
        assert dataset.public_name == name
        assert get_sorted_fields(dataset, "id", "path") == [(clip_id, root / file)]


@pytest.mark.slow
@pytest.mark.parametrize("name", INDEX_CONTENTS)
@given(st.data())
def test_corrupt_index_loads_or_raises_data_error(tmp_path, name, data):
    (tmp_path / "wlasl_class_list.txt").write_text("0\tbook\n1\tdrink\n")
    (tmp_path / name).write_bytes(data.draw(corrupt_bytes(INDEX_CONTENTS[name].encode())))
    with contextlib.suppress(DataError):
        assert all(clip.id and clip.label for clip in list_dataset(tmp_path).clips)


@pytest.mark.parametrize(
    ("path", "options", "layout", "clip_count", "label"),
    [
        ("wlasl/asl100.json", {}, "wlasl", 105, "book"),
        ("wlasl/WLASL_v0.3.json", {}, "wlasl", 30, "book"),
        ("wlasl", {"subset": 100}, "wlasl", 2038, "book"),
        ("wlasl/nslt_2000.json", {}, "wlasl", 35, "deduct"),
        ("autsl", {}, "autsl", 90, "acele"),
        ("include", {}, "include", 64, "4. sad"),
        ("asl_citizen", {}, "asl-citizen", 12, "SOUR"),
    ],
)
def test_published_layouts_read_real_indexes(real_data, path, options, layout, clip_count, label):
    dataset = list_dataset(real_data / "formats" / path, **options)
    assert (dataset.layout, len(dataset.clips)) == (layout, clip_count)
    assert label in dataset.labels


@pytest.mark.parametrize("name", ["WLASL_v0.3.json", "nslt_100.json"])
@pytest.mark.parametrize(("text", "reason"), [("", "is empty"), ("<html>", "Download it again")])
def test_wlasl_reports_failed_index_download(tmp_path, name, text, reason):
    (tmp_path / name).write_text(text)
    with pytest.raises(DataError, match=f"{name}.*{reason}"):
        list_dataset(tmp_path)
