"""Tests of the media links in the ELAN files that slr writes."""

from xml.etree import ElementTree

import pympi
import pytest

from helpers import create_distinct_files, list_dataset
from slr_core import Spot, write_spots
from slr_core.annotations.elan_link_writer import MIME_TYPES
from slr_core.media.video import VIDEO_SUFFIXES

SPOTS = [Spot(1, 2, "go", 0.9)]


def read_header(path):
    return [element.attrib for element in ElementTree.parse(path).iterfind("HEADER/*[@MIME_TYPE]")]


def test_new_elan_file_has_only_a_relative_link(tmp_path):
    create_distinct_files(tmp_path, "private/media/my talk.mp4")
    video, output = tmp_path / "private/media/my talk.mp4", tmp_path / "private/eaf/a.eaf"
    write_spots(SPOTS, output, video)
    assert "private" not in output.read_text()
    (media,) = pympi.Elan.Eaf(str(output)).media_descriptors
    assert media["MEDIA_URL"] == media["RELATIVE_MEDIA_URL"] == "../media/my talk.mp4"
    assert list_dataset(output, tiers=["Signs"]).clips[0].path == video


def test_media_link_omits_absolute_path_and_home_directory(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "ana"))
    for index, video in enumerate([tmp_path / "ana/videos/a.mp4", "/archive/ana/a.mp4"]):
        write_spots(SPOTS, output := tmp_path / f"{index}.eaf", video)
        assert read_header(output)[0]["RELATIVE_MEDIA_URL"] == "./a.mp4"


@pytest.mark.parametrize(("suffix", "expected"), [(".3gp", "video/3gpp"), (".MTS", "video/mp2t")])
def test_media_link_mime_type_follows_suffix(tmp_path, suffix, expected):
    write_spots(SPOTS, tmp_path / "a.eaf", tmp_path / f"a{suffix}")
    assert read_header(tmp_path / "a.eaf")[0]["MIME_TYPE"] == expected


def test_mime_types_cover_every_video_suffix():
    assert MIME_TYPES.keys() >= VIDEO_SUFFIXES


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("file:/../media/a.mov", "../../media/a.mov"),
        ("file:/./a.mov", "../../eaf/a.mov"),
        ("file:../media/a.mov", "../../media/a.mov"),
        (r"..\media\a.mov", "../../media/a.mov"),
        ("a%20b.mov", "../../eaf/a%20b.mov"),
        ("file:///C:/media/a.mov", "file:///C:/media/a.mov"),
        ("https://corpus.invalid/a.mov", "https://corpus.invalid/a.mov"),
        ("", ""),
    ],
)
def test_copied_elan_file_has_rebased_relative_links(tmp_path, url, expected):
    (original := tmp_path / "eaf/a.eaf").parent.mkdir()
    original.write_text(
        f"""<ANNOTATION_DOCUMENT><HEADER>
        <MEDIA_DESCRIPTOR MEDIA_URL="file:///old/a.mov" MIME_TYPE="a" RELATIVE_MEDIA_URL="{url}"/>
        <LINKED_FILE_DESCRIPTOR LINK_URL="file:///old/b" MIME_TYPE="b" RELATIVE_LINK_URL="{url}"/>
        </HEADER></ANNOTATION_DOCUMENT>"""
    )
    write_spots(SPOTS, output := tmp_path / "out/new/a.eaf", "a.mov", add_to=original)
    assert read_header(output) == [
        {"MEDIA_URL": "file:///old/a.mov", "MIME_TYPE": "a", "RELATIVE_MEDIA_URL": expected},
        {"LINK_URL": "file:///old/b", "MIME_TYPE": "b", "RELATIVE_LINK_URL": expected},
    ]
