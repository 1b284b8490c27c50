"""Tests of the manifest layout: a table that lists clips is read or rejected, never ignored."""

import contextlib
import datetime
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import corrupt_bytes, create_distinct_files, list_dataset, run_slr, write_takes
from slr_core import Clip, DataError, Dataset, OptionError
from slr_core.datasets.discovery import load_dataset
from slr_core.plugin_tools import is_video


def load_manifest(root, text, *files, name="list.csv", **options):
    create_distinct_files(root, *(files or ["a.mp4"]))
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return list_dataset(root, **options)


def get_fields(dataset, *names):
    return [tuple(getattr(clip, name) for name in names) for clip in dataset.clips]


def write_workbook(path, formats=(), **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell, number_format in formats:
            sheet[cell].number_format = number_format
    workbook.save(path)


def test_manifest_reads_clip_ids_and_boolean_split_column(tmp_path):
    text = "attachment_id\ttext\tuser_id\ttrain\nc0\tdrink\tu0\tTrue\nc1\thelp\tu1\tFalse\n"
    dataset = load_manifest(tmp_path, text, "train/c0.npy", "test/c1.npy")
    assert get_fields(dataset, "path", "label", "signer", "split") == [
        (tmp_path / "train/c0.npy", "drink", "u0", "train"),
        (tmp_path / "test/c1.npy", "help", "u1", "test"),
    ]


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("Begin Time,End Time", "1.5,2", (1.5, 2, False)),
        ("Begin Time - hh:mm:ss.ms,End Time - hh:mm:ss.ms", "00:01:01.5,0:1:02", (61.5, 62, False)),
        ("Begin Time - msec,End Time - msec,Duration - msec", "1500,2000,500", (1.5, 2, False)),
        ("start_ms,end_ms", "1500,2000", (1.5, 2, False)),
        ("start (s),stop (s)", "100,200", (100, 200, False)),
        ("start,end", "30,34", (30, 34, False)),
        ("onset,offset", "1.5,2", (1.5, 2, False)),
        ("start,duration", "1.5,0.5", (1.5, 2, False)),
        ("duration,num_frames", "2.5,60", (None, None, False)),
        ("startFrame,endFrame", "30,76", (30, 76, True)),
        ("frame_start,frame_end", "30,-1", (30, None, True)),
        ("start_frame,end_frame,fps", "30,40,20", (1.5, 2, False)),
        ("start,end,start_time,end_time", "30,40,1.5,2", (1.5, 2, False)),
        ("Timestamp", "2024-03-01 10:00", (None, None, False)),
    ],
)
def test_manifest_parses_time_columns(tmp_path, header, cells, expected):
    dataset = load_manifest(tmp_path, f"path,label,{header}\na.mp4,yes,{cells}\n")
    assert get_fields(dataset, "start", "end", "in_frames") == [expected]


@pytest.mark.parametrize(
    ("column_name", "cell", "split"),
    [
        ("set", "dev", "val"),
        ("Partition", "TEST", "test"),
        ("usage", "training", "train"),
        ("is_test", "1", "test"),
    ],
)
def test_manifest_parses_split_column(tmp_path, column_name, cell, split):
    dataset = load_manifest(tmp_path, f"file,class_name,{column_name}\na.mp4,test,{cell}\n")
    assert get_fields(dataset, "label", "split") == [("test", split)]


@pytest.mark.parametrize(
    ("header", "cells", "message"),
    [
        ("begin,end", "30,76", "start_frame=begin.*start_ms=begin"),
        ("start,end", "30,35", "start_frame=start"),
        ("start_ms,end", "30,76", "may have different units"),
        ("start_frame,end_time", "30,76", "may have different units"),
        ("start_ms,end_ms", "1.500,2.000", "Write milliseconds"),
        ("start_frame,end_frame", "1.5,2", "Write a frame index"),
        ("start_of_stroke,end", "1.5,2", "start=start_of_stroke"),
        ("start,end_of_stroke", "1.5,2", "end=end_of_stroke"),
        ("offset,duration", "1.5,2", "start=offset"),
        ("time", "1.5-2", "start=time"),
        ("deaf_signer", "ana", "signer=deaf_signer"),
        ("fold", "3", "split=fold"),
        ("train,val", "0,1", "split=train"),
        ("set", "B", "the split is 'B'"),
        ("signer", "#N/A", "Fix the formula"),
    ],
)
def test_manifest_rejects_ambiguous_or_invalid_column(tmp_path, header, cells, message):
    with pytest.raises(DataError, match=message):
        load_manifest(tmp_path, f"path,label,{header}\na.mp4,yes,{cells}\n")


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("start,end", [",2.5"], "line 2: the start is empty"),
        ("start_frame,end_frame", [",25"], "line 2: the start is empty"),
        ("start,duration", [",2.5"], "line 2: the start is empty"),
        ("start,end", ["1.5,"], "line 2: the end is empty"),
        ("start,duration", ["1.5"], "line 2: the end is empty"),
        ("start,end", ["1.5,2", ","], "line 3: it has no start or end, but other rows cut"),
        ("start", ["1.5", "3.5"], "line 2: it has no end, but other rows cut"),
        ("end", ["1.5", "3.5"], "line 2: it has no start, but other rows cut"),
    ],
)
def test_manifest_rejects_missing_time_bound(tmp_path, header, rows, message):
    text = f"path,label,{header}\n" + "".join(f"a.mp4,yes,{row}\n" for row in rows)
    with pytest.raises(DataError, match=message):
        load_manifest(tmp_path, text)


def test_manifest_mixes_whole_files_and_time_ranges(tmp_path):
    text = "path,label,start,end\na.mp4,yes,,\nb.mp4,no,0,1.5\nb.mp4,yes,1.5,3\n"
    dataset = load_manifest(tmp_path, text, "a.mp4", "b.mp4")
    assert get_fields(dataset, "start", "end") == [(None, None), (0, 1.5), (1.5, 3)]


def test_manifest_infers_missing_splits_from_directories(tmp_path):
    text = "path,label\na,yes\nb,yes\n"
    dataset = load_manifest(tmp_path, text, "train/a.mp4", "test/b.mp4")
    assert get_fields(dataset, "split") == [("train",), ("test",)]
    with_sign_directory = load_manifest(tmp_path, text + "bus/c,bus\n", "bus/c.mp4")
    assert get_fields(with_sign_directory, "split") == [(None,)] * 3


def test_column_overrides_assign_roles(tmp_path):
    text = "snimka,znak,label,tko,begin,end,fold\na.mp4,da,7,ana,30,76,3\n"
    columns = {"path": "snimka", "label": "Znak", "signer": "tko", "split": ""}
    columns |= {"start_frame": "begin", "end_frame": "end"}
    dataset = load_manifest(tmp_path, text, columns=columns)
    assert get_fields(dataset, "label", "signer", "start", "end", "in_frames") == [
        ("da", "ana", 30, 76, True)
    ]
    assert "did not use label, fold" in dataset.notes[0]
    for role in ("label", "signer"):
        with pytest.raises(DataError, match=r"no column 'znakk'\. Did you mean znak"):
            list_dataset(tmp_path, columns=columns | {role: "znakk"})
    with pytest.raises(OptionError, match="Did you mean label"):
        list_dataset(tmp_path, columns={"lable": "znak"})


def test_column_flag_is_suggested_and_applied(tmp_path):
    write_takes(tmp_path, {"ana": ("wave", "flat")})
    (tmp_path / "list.csv").write_text("path,znak\nana/1.npz,da\n")
    assert "--column label=TITLE" in run_slr("inspect", tmp_path).stderr
    assert "1 sign: da (1)" in run_slr("inspect", tmp_path, "--column", "label=znak").stdout


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("labels.csv", "ana/1.npy,drink\nivo/1.npy,help\n", "no header"),
        ("labels.csv", "ana/1.npy,word\nivo/1.npy,help\n", "no header"),
        ("labels.txt", "ana/1.npy drink\nivo/1.npy help\n", "no header"),
        ("labels.csv", "snimka,znak\nana/1.npy,da\nivo/1.npy,ne\n", "no label column among snimka"),
        ("labels.csv", "x,y\nana/1.npy,é\nivo/1.npy,a\n".encode("cp1252"), "not UTF-8"),
        ("labels.txt", "x\ty\nana/1.npy\té\nivo/1.npy\ta\n".encode("utf-16"), "not UTF-8"),
        ("labels.json", '{"ana/1.npy": "drink", "ivo/1.npy": "help"}', "only CSV and .xlsx"),
        ("labels.ods", "PK", "only CSV and .xlsx"),
        ("labels.xlsx", "PK", "corrupt"),
        ("meta/labels.csv", "path,label\nana/1.npy,a\nivo/1.npy,b\n", "move it to the top"),
    ],
)
def test_invalid_clip_table_prevents_fallback_to_directory_labels(tmp_path, name, text, message):
    with pytest.raises(DataError, match=f"{Path(name).name}.*{message}.*layout='folders'"):
        load_manifest(tmp_path, text, "ana/1.npy", "ivo/1.npy", name=name)
    assert list_dataset(tmp_path, layout="folders").labels == ["ana", "ivo"]


@pytest.mark.parametrize(
    "text",
    ["day,remark\n1,café closed\n2,rain\n".encode("cp1252"), "id,gloss\n1,yes\n2,no\n", ""],
)
def test_unrelated_table_is_reported(tmp_path, text):
    files = "yes/1.mp4", "yes/2.mp4", "no/1.mp4", "no/2.mp4"
    dataset = load_manifest(tmp_path, text, *files, name="notes.csv")
    assert dataset.labels == ["no", "yes"]
    assert "notes.csv" in dataset.notes[0]


def test_numeric_column_is_path_only_with_path_keyword(tmp_path):
    files = "yes/1.mp4", "yes/2.mp4", "no/3.mp4"
    with pytest.raises(DataError, match="no path column among id, gloss"):
        load_manifest(tmp_path, "id,gloss\n1,da\n2,ne\n", *files)
    assert load_manifest(tmp_path, "video_id,gloss\n1,da\n2,ne\n", *files).labels == ["da", "ne"]


def test_second_clip_table_is_rejected(tmp_path):
    (tmp_path / "test.txt").write_text("a.mp4\nb.mp4\n")
    with pytest.raises(DataError, match=r"list\.csv and test\.txt"):
        load_manifest(tmp_path, "path,label\na.mp4,x\nb.mp4,y\n", "a.mp4", "b.mp4")


def test_keypoint_table_is_rejected(tmp_path):
    header = [f"joint{number}_left_{axis}" for number in range(21) for axis in "XY"]
    (tmp_path / "WLASL100_train.csv").write_text(",".join([*header, "labels"]) + "\n")
    for path in (tmp_path, tmp_path / "WLASL100_train.csv"):
        with pytest.raises(DataError, match="keypoints in its cells"):
            list_dataset(path)


def test_workbook_cells_are_read_as_displayed(tmp_path):
    create_distinct_files(tmp_path, "ana/1.npy", "ivo/1.npy")
    rows = [
        ["Our signs"],
        [],
        ["File", "Sign", "Signer", "Start", "End"],
        ["ana/1.npy", True, 7, 1.5, datetime.time(1, 3)],
        ["ivo/1.npy", 100.0, "ivo", datetime.time(0, 1, 1, 500000), 62],
    ]
    formats = [("C4", "000"), ("E4", "h:mm")]
    write_workbook(tmp_path / "labels.xlsx", formats, about=[["Recorded in spring"]], clips=rows)
    assert get_fields(list_dataset(tmp_path), "label", "signer", "start", "end") == [
        ("TRUE", "007", 1.5, 63),
        ("100", "ivo", 61.5, 62),
    ]


def test_multiple_sheets_must_be_named_after_splits(tmp_path):
    create_distinct_files(tmp_path, "a.mp4", "b.mp4")
    first_rows, second_rows = ([["path", "label"], [name, "yes"]] for name in ("a.mp4", "b.mp4"))
    write_workbook(tmp_path / "a.xlsx", Train=first_rows, Test=second_rows)
    assert get_fields(list_dataset(tmp_path), "id", "split") == [("a", "train"), ("b", "test")]
    write_workbook(tmp_path / "a.xlsx", May=first_rows, June=second_rows)
    with pytest.raises(DataError, match="sheets May and June"):
        list_dataset(tmp_path)


@pytest.mark.slow
@given(st.data())
def test_corrupt_workbook_loads_or_raises_data_error(tmp_path, data):
    if not (valid_path := tmp_path / "valid.xlsx").exists():
        write_workbook(valid_path, clips=[["path", "label"], ["a.mp4", "yes"]])
    (tmp_path / "corrupt.xlsx").write_bytes(data.draw(corrupt_bytes(valid_path.read_bytes())))
    with contextlib.suppress(DataError):
        assert list_dataset(tmp_path / "corrupt.xlsx").labels == ["yes"]


@pytest.mark.parametrize(
    ("files", "expected_files"),
    [
        ("old/1 2 3", "- 2 3"),
        ("old/1", "- - -"),
        ("old/1 videos/2 videos/3", "- videos/2 videos/3"),
        ("old/1 new/1 new/2 new/3", "new/1 new/2 new/3"),
        ("yes/1 no/1 yes/2 no/3", "yes/1 yes/2 no/3"),
        ("x/ana/1 x/ana/2 x/ivo/3", "x/ana/1 x/ana/2 x/ivo/3"),
    ],
)
def test_missing_file_is_not_replaced_by_name_match(tmp_path, files, expected_files):
    text = "path,label,signer\n1.npy,yes,ana\n2.npy,yes,ana\n3.npy,no,ivo\n"
    dataset = load_manifest(tmp_path, text, *(f"{name}.npy" for name in files.split()))
    assert [clip.path if clip.digest else None for clip in dataset.clips] == [
        None if name == "-" else tmp_path / f"{name}.npy" for name in expected_files.split()
    ]
    assert bool(dataset.notes) == ("-" in expected_files)


def test_manifest_resolves_paths_from_another_computer(tmp_path):
    rows = [rf"C:\Users\ana\{name}.mp4,yes" for name in (r"set\v\1", r"set\v\2", r"old\v\3")]
    dataset = load_manifest(
        tmp_path, "\n".join(["path,label", *rows]), "v/1.mp4", "v/2.mp4", "v/3.mp4"
    )
    assert [bool(clip.digest) for clip in dataset.clips] == [True, True, False]


def test_clip_id_omits_external_path(tmp_path):
    create_distinct_files(tmp_path, "private/1.mp4", "private/2.mp4")
    paths = f"{tmp_path}/set/v/0.mp4", f"{tmp_path}/private/1.mp4", "../private/2.mp4", r"D:\me\3"
    text = "path,label\n" + "".join(f"{path},yes\n" for path in paths)
    dataset = load_manifest(tmp_path / "set", text, "v/0.mp4")
    assert [(clip.id, bool(clip.digest)) for clip in dataset.clips] == [
        ("v/0", True),
        ("__/yes/1", True),
        ("__/yes/2", True),
        ("__/yes/3", False),
    ]
    in_memory_dataset = load_dataset(Dataset((Clip.at(tmp_path / "private/1.mp4"),)), is_video)
    assert in_memory_dataset.clips[0].id == "__/1.mp4"


def test_video_frame_indices_are_rejected_for_keypoints(tmp_path):
    with pytest.raises(DataError, match="frame rate may differ"):
        load_manifest(tmp_path, "path,label,start_frame,end_frame\na.mp4,yes,5,9\n", "a.npy")


def test_extraction_manifest_preserves_source_metadata(tmp_path):
    text = "path,label,slr id,source digest,slr data set\na.npy,yes,00123,abc,WLASL\n"
    dataset = load_manifest(
        tmp_path, text, "a.npy", name="slr-manifest.csv", columns={"label": "x"}
    )
    assert get_fields(dataset, "id", "source_digest") == [("00123", "abc")]
    assert (dataset.public_name, dataset.notes) == ("WLASL", ())


def test_table_is_read_once(tmp_path, monkeypatch):
    read_paths, read_text = [], Path.read_text
    monkeypatch.setattr(
        Path, "read_text", lambda path, *args: read_paths.append(path) or read_text(path, *args)
    )
    load_manifest(tmp_path, "path,label\na.mp4,yes\n")
    assert read_paths.count(tmp_path / "list.csv") == 1
