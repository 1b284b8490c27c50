"""Tests of the subtitle and table writers."""

from slr_core.annotations.annotation import Annotation
from slr_core.annotations.subtitles import format_subrip, format_webvtt
from slr_core.annotations.table_writer import format_table

ANNOTATIONS = [
    Annotation(0.5, 59.9996, "<b>{A}&", recording="a.mp4", details={"score": "0.9"}),
    Annotation(3661.25, 3662, "two\nlines", details={"score": "0.1"}),
]


def test_format_webvtt_escapes_markup_and_carries_rounded_seconds():
    assert format_webvtt(ANNOTATIONS) == (
        "WEBVTT\n\n00:00:00.500 --> 00:01:00.000\n&lt;b&gt;{A}&amp;\n\n"
        "01:01:01.250 --> 01:01:02.000\ntwo lines\n"
    )


def test_format_subrip_numbers_cues_and_replaces_markup():
    assert format_subrip(ANNOTATIONS) == (
        "1\n00:00:00,500 --> 00:01:00,000\n\uff1cb\uff1e\uff5bA\uff5d&\n\n"
        "2\n01:01:01,250 --> 01:01:02,000\ntwo lines\n"
    )


def test_format_table_has_one_column_per_detail():
    assert format_table(ANNOTATIONS, ["score"]).splitlines() == [
        "recording,start,end,label,score",
        "a.mp4,0.500,60.000,<b>{A}&,0.9",
        ",3661.250,3662.000,two lines,0.1",
    ]
