"""The take store, on files whose content is their path."""

import errno
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import pytest

from slr_core import DataError
from slr_core.datasets.discovery import load_dataset
from slr_core.datasets.layouts.takes import MARKER_FILE_NAME
from slr_core.few_shot.take_store import TakeStore


def is_clip(path):
    return path.suffix == ".npz" or (path / "1.jpg").exists()


def write_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(name)


def expand_names(*levels):
    return ["/".join(parts) + ".npz" for parts in product(*map(str.split, levels))]


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def read_assignments(directory):
    clips = load_dataset(directory, is_clip).clips
    return {clip.path: (clip.label, clip.signer, clip.split) for clip in clips}


def list_takes(store):
    return store.list_contents().dataset.clips


@pytest.fixture
def store(tmp_path):
    return TakeStore(tmp_path / "signs", is_clip)


@pytest.fixture
def clip(tmp_path):
    write_files(tmp_path, ["new.npz"])
    return tmp_path / "new.npz"


@pytest.mark.parametrize(
    "names",
    [
        expand_names("train test", "ana ivo", "book drink", "1 2"),
        expand_names("train test", "book drink", "take-1"),
        expand_names("clips", "ana ivo", "book drink", "1"),
        expand_names("videos", "book drink", "1"),
        expand_names("ana ivo", "book drink"),
        expand_names("book_1 drink_1 book_2 drink_2"),
    ],
)
def test_other_layouts_are_read_only_and_every_file_is_used_or_reported(store, clip, names):
    write_files(store.directory, names)
    before = read_tree(store.directory)
    with pytest.raises(DataError, match="Record in a new directory"):
        store.add("book", clip, "ana")
    with pytest.raises(DataError, match="Record in a new directory"):
        store.rename("book", "read")
    assert read_tree(store.directory) == before
    listing = store.list_contents()
    assert set(listing.dataset.labels) <= {"book", "drink"}
    reported_count = sum(len(problem.clips) for problem in listing.problems)
    assert len(listing.dataset.clips) + reported_count == len(names)


@pytest.mark.parametrize(
    "names",
    [
        expand_names("book drink", "take-1 take-2"),
        expand_names("book", "take-1"),
        expand_names("ana ivo", "book drink", "1"),
        expand_names("book drink"),
    ],
)
def test_recording_preserves_how_existing_clips_are_read(store, clip, names):
    write_files(store.directory, names)
    before = read_assignments(store.directory)
    added = store.add("book", clip, "mia")
    assert read_assignments(store.directory) == before | {added: ("book", "mia", None)}


@pytest.mark.parametrize("signs", ["train test", "50%50 a%3Fb", "book"])
def test_unmarked_directory_of_first_release_opens_whole(store, signs):
    write_files(store.directory, expand_names(signs, "take-1 take-2"))
    assert sorted(take.label for take in list_takes(store)) == sorted(signs.split() * 2)


@pytest.mark.parametrize(
    "names", [expand_names("ana ivo", "book drink", "1"), expand_names("book drink")]
)
def test_marker_in_parent_does_not_relabel_a_data_set(store, clip, names):
    write_files(data := store.directory / "clips", names)
    before = read_assignments(data)
    (store.directory / MARKER_FILE_NAME).touch()
    assert read_assignments(data) == before
    assert not {"ana", "ivo"} & {take.label for take in list_takes(store)}


def test_nested_take_directory_keeps_its_labels(store, clip):
    store.add("book", clip, "ana")
    TakeStore(store.directory / "more", is_clip).add("drink", clip, "ivo")
    expected = {("book", "ana", None), ("drink", "ivo", None)}
    assert set(read_assignments(store.directory).values()) == expected


def test_take_is_not_written_into_a_clip_of_frames(store, clip):
    write_files(store.directory, ["book/1.jpg", MARKER_FILE_NAME])
    with pytest.raises(DataError, match="frames of one clip"):
        store.add("book", clip)


def test_trash_is_not_data_and_is_restored_by_a_new_store(store):
    write_files(store.directory, [*expand_names("ana", "what%3F drink", "1 2"), MARKER_FILE_NAME])
    before = read_tree(store.directory)
    store.remove(store.find_takes("what?"))
    assert set(read_assignments(store.directory).values()) == {("drink", "ana", None)}
    restarted = TakeStore(store.directory, lambda path: False)  # as with another modality
    (entry,) = restarted.list_trash()
    assert [(take.label, take.signer) for take in entry.takes] == [("what?", "ana")] * 2
    restarted.undo(entry.change)
    assert read_tree(store.directory) == before


def test_restored_loose_file_keeps_its_label_when_its_name_is_in_use(store):
    write_files(store.directory, ["book.npz"])
    change = store.remove(list_takes(store))
    write_files(store.directory, ["book.npz"])
    store.undo(change)
    assert [take.label for take in list_takes(store)] == ["book", "book"]


@pytest.mark.parametrize(("code", "error"), [(errno.ENOSPC, OSError), (errno.EXDEV, DataError)])
def test_failed_restore_changes_nothing_and_can_be_repeated(store, monkeypatch, code, error):
    write_files(store.directory, [*expand_names("book", "1 2 3"), MARKER_FILE_NAME])
    original, rename = read_tree(store.directory), Path.rename
    change = store.remove(list_takes(store))
    removed = read_tree(store.directory)

    def fail_on_third(source, target):
        if source.stem == "3":
            raise OSError(code, "refused")
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", fail_on_third)
        with pytest.raises(error):
            store.undo(change)
    assert read_tree(store.directory) == removed
    store.undo(change)
    assert read_tree(store.directory) == original


def test_undoing_a_rename_does_not_move_a_newer_take_of_the_same_name(store, clip):
    write_files(store.directory, ["book/take-1.npz"])
    change = store.rename("book", "read")
    store.remove(list_takes(store))
    store.add("read", clip)
    with pytest.raises(DataError, match="no longer"):
        store.undo(change)


def test_files_left_by_a_killed_write_are_deleted(store, clip):
    store.add("book", clip, "ana")
    (store.directory / "ana/book/.notes.part").touch()
    before = read_tree(store.directory)
    write_files(store.directory, [f"ana/drink/.{'0' * 32}.part"])
    (store.directory / "ana/drink/take-1.webm").touch()
    store.delete_partial_files()
    assert read_tree(store.directory) == before


def test_stores_that_share_a_directory_overwrite_nothing(store, clip):
    stores = [TakeStore(store.directory, is_clip) for _ in range(6)]
    with ThreadPoolExecutor(6) as executor:
        assert len(set(executor.map(lambda writer: writer.add("book", clip), stores))) == 6
