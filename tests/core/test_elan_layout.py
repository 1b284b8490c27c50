"""Tests of the ELAN layout: parsing, media links, and matching tiers to recordings."""

import contextlib
import itertools
import json

import pympi
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import corrupt_bytes, create_distinct_files, generate_take, list_dataset, run_slr
from slr_core import DataError
from slr_core.annotations.elan import ElanFile
from slr_core.datasets.elan_matching import select_annotations

SIGNS = [(1000, 1500, "HELLO"), (2000, 2400, "YES")]


def build_eaf(*links, **tiers):
    """Build an ELAN document. Each of `tiers` is an optional participant, then its annotations."""
    eaf = pympi.Elan.Eaf()
    for link in links:
        eaf.media_descriptors.append({"MEDIA_URL": link} if isinstance(link, str) else link)
    for name, annotations in (tiers or {"gloss": SIGNS}).items():
        has_participant = isinstance(annotations[0], str)
        eaf.add_tier(name, part=annotations[0] if has_participant else None)
        for annotation in annotations[has_participant:]:
            eaf.add_annotation(name, *annotation)
    return eaf


def save_eaf(path, eaf):
    path.parent.mkdir(parents=True, exist_ok=True)
    eaf.to_file(str(path))
    return path


def get_intervals(dataset):
    return [(clip.start, clip.end, clip.label) for clip in dataset.clips]


def test_elan_layout_maps_annotations_to_clips_and_participants_to_signers(tmp_path):
    for name, signer in (("train/one", "ana"), ("test/two", "ivo")):
        create_distinct_files(tmp_path, f"{name}.mp4")
        save_eaf(tmp_path / f"{name}.eaf", build_eaf(gloss=[signer, SIGNS[0], (3000, 4000, " ")]))
    dataset = list_dataset(tmp_path, tiers=["Gloss"])
    assert [(clip.id, clip.path, clip.signer, clip.split) for clip in dataset.clips] == [
        ("test/two@1.000", tmp_path / "test/two.mp4", "ivo", "test"),
        ("train/one@1.000", tmp_path / "train/one.mp4", "ana", "train"),
    ]
    assert get_intervals(list_dataset(tmp_path / "test/two.eaf", tiers="gloss")) == [
        (1, 1.5, "HELLO")
    ]


def test_elan_layout_lists_tiers_when_none_is_selected(tmp_path):
    save_eaf(tmp_path / "a.eaf", build_eaf(gloss=SIGNS, english=[(0, 3000, "Hello, yes.")]))
    message = run_slr("inspect", tmp_path).stderr
    assert "--tier NAME" in message
    assert "gloss (2): HELLO, YES\n  english (1): Hello, yes." in message
    with pytest.raises(DataError, match="Did you mean gloss"):
        list_dataset(tmp_path, tiers=["gloss", "glos"])


def test_elan_layout_merges_two_handed_signs(tmp_path):
    right = [(1000, 1500, "BOOK"), (1500, 2000, "BOOK"), (3000, 3500, "CAR"), (5000, 5500, "GO")]
    left = [(900, 1550, "BOOK"), (3000, 3500, "POINT"), (5450, 6000, "GO")]
    save_eaf(tmp_path / "a.eaf", build_eaf(RH=right, LH=left))
    assert get_intervals(list_dataset(tmp_path, tiers=["?H"])) == [
        (0.9, 1.55, "BOOK"),
        (1.5, 2, "BOOK"),
        (3, 3.5, "CAR"),
        (3, 3.5, "POINT"),
        (5, 5.5, "GO"),
        (5.45, 6, "GO"),
    ]


def test_elan_layout_resolves_dependent_tiers_and_skips_unaligned_annotations(tmp_path):
    eaf = build_eaf(gloss=["ana", *SIGNS, (3000, 3020, "BLINK"), (4000, 5000, "LATER")])
    eaf.add_linguistic_type("part", "Symbolic_Subdivision", timealignable=False)
    eaf.add_tier("english", "part", parent="gloss")
    for time, word in ((1200, "hello"), (2200, "oh"), (2200, "yes"), (4500, "later")):
        eaf.add_ref_annotation("english", "gloss", time, word)
    eaf.timeslots = {slot: None if ms == 5000 else ms for slot, ms in eaf.timeslots.items()}
    save_eaf(tmp_path / "a.eaf", eaf)
    english, gloss = (list_dataset(tmp_path, tiers=[name]) for name in ("english", "gloss"))
    assert (get_intervals(english), english.signers) == ([(1, 1.5, "hello")], ["ana"])
    assert "3 annotations that are not time-aligned" in english.notes[0]
    assert gloss.labels == ["HELLO", "YES"]
    assert "1 annotations shorter than" in gloss.notes[1]


@pytest.mark.parametrize(
    ("link", "files"),
    [
        ("file:///Users/ana/my talk.mp4", ["eaf/my talk.mp4"]),
        ("file:///C:/Corpus/my%20talk.MP4", ["videos/my talk.mp4"]),
        (r"D:\Corpus\talk.mp4", ["eaf/talk.npy", "eaf/talk.mp4"]),
        ("https://corpus.invalid/v/talk.mp4", ["eaf/talk.mov"]),
        ("https://corpus.invalid/v/talk.mp4", ["eaf/a.npy"]),
        ({"RELATIVE_MEDIA_URL": "../new/talk.mp4"}, ["new/talk.mp4", "eaf/talk.mp4"]),
        ({"RELATIVE_MEDIA_URL": "file:/../new/talk.mp4"}, ["new/talk.mp4", "eaf/talk.mp4"]),
        ({"MEDIA_URL": "file:///talk.3gp", "MIME_TYPE": "audio/3gpp"}, ["eaf/talk.npy"]),
    ],
)
def test_media_link_resolves_to_recording(tmp_path, link, files):
    create_distinct_files(tmp_path, *files)
    save_eaf(tmp_path / "eaf/a.eaf", build_eaf("file:///talk.wav", link))
    assert list_dataset(tmp_path, tiers=["gloss"]).clips[0].path == tmp_path / files[0]


def test_media_link_may_point_outside_the_directory(tmp_path):
    create_distinct_files(tmp_path, "videos/talk.mp4")
    eaf = save_eaf(tmp_path / "eaf/a.eaf", build_eaf((tmp_path / "videos/talk.mp4").as_uri()))
    clip = list_dataset(eaf, tiers=["gloss"]).clips[0]
    assert (clip.id, clip.path) == ("a@1.000", tmp_path / "videos/talk.mp4")


@pytest.mark.parametrize("url", ["file://corpus.invalid/v/a.mp4", r"\\corpus.invalid\v\a.mp4"])
def test_media_link_to_network_share_has_no_local_path(tmp_path, url):
    (link,) = ElanFile.read(save_eaf(tmp_path / "a.eaf", build_eaf(url))).links
    assert (link.paths, link.names) == ((), ("a.mp4",))


@pytest.mark.parametrize("file", ["may/video.mp4", "may/media/video.mp4"])
def test_missing_recording_is_not_replaced_from_another_session(tmp_path, file):
    create_distinct_files(tmp_path, file)
    for session in ("may", "june"):
        save_eaf(tmp_path / session / "a.eaf", build_eaf("file:///old/video.mp4", gloss=SIGNS[:1]))
    dataset = list_dataset(tmp_path, tiers=["gloss"])
    assert {clip.id: bool(clip.digest) for clip in dataset.clips} == {
        "june/a@1.000": False,
        "may/a@1.000": True,
    }
    assert "Did not find the recordings video.mp4" in dataset.notes[0]


def test_tier_uses_recording_and_time_origin_of_its_participant(tmp_path):
    links = [
        {"MEDIA_URL": "file:///x/talk_ana.mp4", "TIME_ORIGIN": "250"},
        {"MEDIA_URL": "file:///x/talk_ivo.mp4", "TIME_ORIGIN": "10000"},
    ]
    tiers = {"A": ["ana", *SIGNS], "B": ["ivo", (1600, 1900, "NO")], "C": SIGNS}
    eaf = save_eaf(tmp_path / "talk.eaf", build_eaf(*links, **tiers))
    create_distinct_files(tmp_path, "talk_ana.mp4", "talk_ivo.npy")
    assert [
        (clip.path.name, clip.start, clip.end) for clip in list_dataset(eaf, tiers=["A", "B"]).clips
    ] == [
        ("talk_ana.mp4", 1.25, 1.75),
        ("talk_ana.mp4", 2.25, 2.65),
        ("talk_ivo.npy", 11.6, 11.9),
    ]
    with pytest.raises(DataError, match="talk_ana, talk_ivo, and it is ambiguous which"):
        list_dataset(eaf, tiers=["C"])
    create_distinct_files(tmp_path, "talk.npy")
    with pytest.raises(DataError, match="begin at different times"):
        list_dataset(eaf, tiers=["C"])


def test_recording_with_two_participants_is_rejected_unless_sequential(tmp_path):
    tiers = {
        "A": ["ana", *SIGNS],
        "B": ["ivo", (1600, 1900, "NO")],
        "C": ["eva", (5000, 6000, "X")],
    }
    save_eaf(tmp_path / "a.eaf", build_eaf(**tiers))
    create_distinct_files(tmp_path, "a.mp4")
    with pytest.raises(DataError, match=r"both ana \(A\) and ivo \(B\)"):
        list_dataset(tmp_path, tiers=["A", "B"])
    with pytest.raises(DataError, match=r"both ana \(A\) and ivo \(B\)"):
        list_dataset(tmp_path, tiers=["[AB]=a"])
    with pytest.raises(DataError, match="one after the other"):
        list_dataset(tmp_path, tiers=["A", "C"])
    assert list_dataset(tmp_path, tiers=["[AC]=a"]).signers == ["ana", "eva"]


def get_recordings(path, *tiers):
    """Return the stem of each label's recording, or None where it is absent."""
    clips = list_dataset(path, tiers=tiers).clips
    return {clip.label: clip.path.stem if clip.digest else None for clip in clips}


def save_dialogue(directory, links, participants=("S1", "S2"), name="talk.eaf"):
    """Write an ELAN file in which the first person signs ONE and the second TWO."""
    first, second = ([participant] if participant else [] for participant in participants)
    tiers = {"gloss 1": [*first, (0, 900, "ONE")], "gloss 2": [*second, (1000, 1900, "TWO")]}
    return save_eaf(
        directory / name, build_eaf(*(f"file:///x/{link}.mp4" for link in links), **tiers)
    )


CAMERAS = ("S1_body", "S1_face", "S2_body", "S2_face", "wide")


@pytest.mark.parametrize("tiers", ["gloss 1", "gloss 2", "gloss*", "gloss*=*_body"])
def test_no_subset_of_recordings_matches_a_tier_to_another_person(tmp_path, tiers):
    accepted_count = 0
    for index, is_present in enumerate(itertools.product([False, True], repeat=len(CAMERAS))):
        eaf = save_dialogue(tmp_path / str(index), CAMERAS)
        create_distinct_files(
            eaf.parent, *(f"{name}.mp4" for name in itertools.compress(CAMERAS, is_present))
        )
        with contextlib.suppress(DataError):
            recordings = get_recordings(eaf, tiers)
            accepted_count += 1
            assert recordings.get("ONE") in (None, "S1_body", "S1_face")
            assert recordings.get("TWO") in (None, "S2_body", "S2_face")
    assert accepted_count == {"gloss*": 18, "gloss*=*_body": 32}.get(tiers, 24)


def test_missing_recording_of_participant_is_reported(tmp_path):
    eaf = save_dialogue(tmp_path, CAMERAS)
    create_distinct_files(tmp_path, "S1_body.mp4", "talk.npy")
    assert (
        "Did not find the recordings S2_body.mp4" in list_dataset(eaf, tiers=["gloss 2"]).notes[0]
    )


def test_recording_pattern_selects_camera(tmp_path):
    eaf = save_dialogue(tmp_path, CAMERAS)
    create_distinct_files(tmp_path, *(f"{name}.npy" for name in CAMERAS))
    assert (
        "of S1: S1_body, S1_face. Choose one by its name or a pattern, as in --tier 'gloss*=*_body'"
        in (run_slr("inspect", eaf, "--tier", "gloss*").stderr)
    )
    assert get_recordings(eaf, "gloss*=*_BODY.mp4") == {"ONE": "S1_body", "TWO": "S2_body"}
    assert get_recordings(eaf, "gloss 1=wide") == {"ONE": "wide"}
    with pytest.raises(DataError, match=r"matches \*_side\. It links S1_body, S1_face"):
        get_recordings(eaf, "gloss*=*_side")


@pytest.mark.parametrize("links", [["talk_S1"], []])
def test_recording_named_after_another_participant_is_rejected(tmp_path, links):
    eaf = save_dialogue(tmp_path, links, name="talk_S1.eaf")
    create_distinct_files(tmp_path, "talk_S1.mp4")
    with pytest.raises(DataError, match="talk_S1 is named after another participant"):
        get_recordings(eaf, "gloss 2")
    assert get_recordings(eaf, "gloss 2=talk_S1") == {"TWO": "talk_S1"}


@pytest.mark.parametrize("name", ["talk.eaf", "cam2.eaf"])
def test_tiers_without_participants_require_explicit_recording(tmp_path, name):
    eaf = save_dialogue(tmp_path, ["cam1", "cam2"], (None, None), name)
    create_distinct_files(tmp_path, "cam2.mp4")
    for tiers in ("gloss*", "gloss 1", "gloss*=cam?"):
        with pytest.raises(DataError, match="cam1, cam2, and it is ambiguous which"):
            get_recordings(eaf, tiers)
    assert get_recordings(eaf, "gloss 1=cam2", "gloss 2=cam1") == {"ONE": "cam2", "TWO": None}


def test_recording_named_like_elan_file_is_limited_to_one_participant(tmp_path):
    create_distinct_files(tmp_path, "talk.npy")
    for participants, message in ((("S1", "S2"), "both S1"), ((None, None), "different people")):
        eaf = save_dialogue(tmp_path, ["cam1", "cam2"], participants)
        assert get_recordings(eaf, "gloss 1") == {"ONE": "talk"}
        with pytest.raises(DataError, match=message):
            get_recordings(eaf, "gloss*")


def test_links_with_one_file_name_are_distinguished_by_directory(tmp_path):
    links = ({"RELATIVE_MEDIA_URL": f"./{camera}/video.mp4"} for camera in ("left", "right"))
    eaf = save_eaf(tmp_path / "talk.eaf", build_eaf(*links))
    create_distinct_files(tmp_path, "right/video.mp4")
    with pytest.raises(DataError, match="links left/video, right/video"):
        get_recordings(eaf, "gloss")
    assert get_recordings(eaf, "gloss=left/video") == {"HELLO": None, "YES": None}
    assert get_recordings(eaf, "gloss=right/video") == {"HELLO": "video", "YES": "video"}


def test_tier_name_may_contain_an_equals_sign(tmp_path):
    eaf = save_eaf(tmp_path / "a.eaf", build_eaf(**{"hand=right": SIGNS}))
    create_distinct_files(tmp_path, "a.mp4")
    assert get_recordings(eaf, "hand=right") == get_recordings(eaf, "hand=right=a")
    assert get_recordings(eaf, "hand=right") == {"HELLO": "a", "YES": "a"}


def test_select_annotations_returns_only_the_recorded_participant(tmp_path):
    def get_labels(recording, *tiers):
        return [sign.label for sign in select_annotations(file, tiers, tmp_path / recording)]

    file = ElanFile.read(save_dialogue(tmp_path, CAMERAS))
    assert get_labels("S2_body.npz", "gloss*") == ["TWO"]
    with pytest.raises(DataError, match=r"S1 \(gloss 1\) belong to another recording"):
        get_labels("S2_body.npz", "gloss 1")
    with pytest.raises(DataError, match="both S1"):
        get_labels("wide.mp4", "gloss*")
    file = ElanFile.read(save_dialogue(tmp_path / "other", ["cam1", "cam2"], (None, None)))
    with pytest.raises(DataError, match="different people"):
        get_labels("cam2.mp4", "gloss*")
    assert get_labels("cam2.mp4", "gloss 1=cam2", "gloss 2=cam1") == ["ONE"]


def test_unrelated_elan_file_in_sign_directories_is_reported(tmp_path):
    create_distinct_files(
        tmp_path, *(f"{sign}/{number}.mp4" for sign in ("yes", "no") for number in range(3))
    )
    with pytest.raises(DataError, match="no ELAN files"):
        list_dataset(tmp_path, tiers=["gloss"])
    save_eaf(tmp_path / "spotted.eaf", build_eaf())
    dataset = list_dataset(tmp_path)
    assert dataset.labels == ["no", "yes"]
    assert "spotted.eaf" in dataset.notes[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("entity", ['"YES"', 'SYSTEM "other.txt"'])
def test_elan_parser_rejects_xml_entities(tmp_path, encoding, entity):
    (tmp_path / "other.txt").write_text("YES")
    body = save_eaf(tmp_path / "a.eaf", build_eaf()).read_text().partition("?>")[2]
    text = f"<!DOCTYPE x [<!ENTITY yes {entity}>]>{body.replace('YES', '&yes;')}"
    (tmp_path / "a.eaf").write_text(text, encoding)
    with pytest.raises(DataError, match="has a DOCTYPE"):
        ElanFile.read(tmp_path / "a.eaf")


def test_elan_parser_accepts_missing_optional_elements(tmp_path):
    (tmp_path / "a.eaf").write_text(
        """<ANNOTATION_DOCUMENT><LICENSE>Ask us</LICENSE><HEADER/>
        <TIME_ORDER>
          <TIME_SLOT TIME_SLOT_ID="begin" TIME_VALUE="0"/>
          <TIME_SLOT TIME_SLOT_ID="end" TIME_VALUE="1500"/>
        </TIME_ORDER>
        <TIER TIER_ID="gloss"><ANNOTATION>
          <ALIGNABLE_ANNOTATION ANNOTATION_ID="one" TIME_SLOT_REF1="begin" TIME_SLOT_REF2="end">
            <ANNOTATION_VALUE>YES</ANNOTATION_VALUE>
          </ALIGNABLE_ANNOTATION>
        </ANNOTATION></TIER></ANNOTATION_DOCUMENT>"""
    )
    assert get_intervals(list_dataset(tmp_path / "a.eaf", tiers="gloss")) == [(0, 1.5, "YES")]


@pytest.mark.slow
@given(st.data())
def test_corrupt_elan_file_loads_or_raises_data_error(tmp_path, data):
    if not (valid_path := tmp_path / "valid.eaf").exists():
        save_eaf(valid_path, build_eaf({"MEDIA_URL": "file:///a.mp4", "TIME_ORIGIN": "10"}))
    (tmp_path / "corrupt.eaf").write_bytes(data.draw(corrupt_bytes(valid_path.read_bytes())))
    with contextlib.suppress(DataError):
        assert all(
            start < end
            for start, end, _ in get_intervals(list_dataset(tmp_path / "corrupt.eaf", tiers="*"))
        )


def test_inspect_command_reads_annotation_intervals(tmp_path):
    generate_take().save(tmp_path / "a.npz")
    save_eaf(tmp_path / "a.eaf", build_eaf(gloss=[(100, 600, "WAVE"), (90_000, 91_000, "LATE")]))
    audit = json.loads(run_slr("inspect", tmp_path, "--tier", "gloss", "--json").stdout)
    assert (audit["layout"], audit["by_label"]) == ("elan", {"LATE": 1, "WAVE": 1})
    unreadable = [
        problem["clips"] for problem in audit["problems"] if problem["kind"] == "unreadable"
    ]
    assert unreadable == [["a@90.000"]]


@pytest.mark.parametrize(
    ("path", "tier", "expected_interval"),
    [
        ("formats/elan/lse_health.eaf", "M_Glosa", (2.84, 3.64, "TENSIÓN(CT)")),
        ("formats/elan/unaligned_slots.eaf", "words-timesub", (2, 2.47, "The")),
    ],
)
def test_elan_layout_reads_real_files(real_data, path, tier, expected_interval):
    assert get_intervals(list_dataset(real_data / path, tiers=[tier]))[0] == expected_interval


def test_dependent_tier_inherits_parent_intervals_in_real_file(real_data):
    file = ElanFile.read(real_data / "dgs-continuous/1413683.eaf")
    german, english = (
        [
            (annotation.start, annotation.end, annotation.participant)
            for annotation in select_annotations(file, [tier], file.path)
        ]
        for tier in ("Lexem_Gebärde_r_A", "Lexeme_Sign_r_A")
    )
    assert german == english
    assert (len(german), german[0][2]) == (213, "ber-12")
