"""No shareable output names a signer, a clip or a directory, and `evaluate` works without names."""

import base64
import contextlib
import hashlib
import io
import json
import re
import shutil
import zipfile
import zlib
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from PIL import Image

import slr_core
from helpers import NoteRecorder, generate_take, make_quick_pose_recipe, run_slr
from slr_core import Clip, Dataset, DataSource, ModelError, Recognizer, evaluate
from slr_core.model_store.index_file import INDEX_FILE_NAME
from slr_core.model_store.sealing import seal_value, unseal_values

STORED = Path(__file__).parent / "stored_models"
SIGNS = {"hello": ("wave", "flat"), "rain": ("drop", "point"), "go": ("circle", "point")}
SIGNERS = ["Wilhelmina", "Bartholomew", "Zoëlla-Ångström", "Quintessa", "Thaddeus"]
DIRECTORY, CLIP_STEM, COLLECTOR, PUBLIC_NAME = "KitchenShoot", "RawFootage", "Evangeline", "OpenSet"
NAMES = [*SIGNERS, DIRECTORY, CLIP_STEM, COLLECTOR]
PATTERN = f"{COLLECTOR}_{{signer}}_{{sign}}_{CLIP_STEM}#"
RECIPE = {"train__epochs": 1}


def list_encodings(name):
    """Yield the bytes that would show `name` in common encodings, or as a plain hash."""
    for text in {name, name.lower(), name.upper()}:
        content = text.encode()
        yield from (text.encode(codec) for codec in ("utf-8", "utf-16-le", "utf-32-le"))
        yield text.encode("latin-1", "xmlcharrefreplace")
        yield text.encode("ascii", "xmlcharrefreplace")
        yield from (json.dumps(text)[1:-1].encode(), quote(text).encode(), content.hex().encode())
        yield from (base64.b64encode(bytes(shift) + content)[3:-4] for shift in range(3))
        digest = hashlib.sha256(content).digest()[:8]
        yield from (digest, digest.hex().encode())


def expand_content(content):
    """Yield `content`, and all that it holds in zip entries, zlib streams and data URLs."""
    yield content
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for name in archive.namelist():
                yield from expand_content(archive.read(name))
    for header in re.finditer(rb"\x78[\x01\x9c\xda]|\x1f\x8b\x08", content):
        with contextlib.suppress(zlib.error):
            yield zlib.decompressobj(zlib.MAX_WBITS + 32).decompress(content[header.start() :])
    for payload in re.findall(rb";base64,([A-Za-z0-9+/=]+)", content):
        yield from expand_content(base64.b64decode(payload))


def find_names(path, names):
    """Return those of `names` that occur in a file, or in a directory zipped whole."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in [path] if path.is_file() else path.rglob("*"):
            archive.write(file, file.relative_to(path.parent))
        assert archive.namelist()
    haystack = b"\n".join(expand_content(content.getvalue()))
    return {name for name in names if any(form in haystack for form in list_encodings(name))}


def write_clips(directory, signers, first_seed=0):
    for signer_index, signer in enumerate(signers):
        for sign_index, (label, sign) in enumerate(SIGNS.items()):
            for number in range(2):
                seed = first_seed + 6 * signer_index + 2 * sign_index + number
                name = f"{COLLECTOR}_{signer}_{label}_{CLIP_STEM}{seed}.npz"
                generate_take(*sign, seed=seed).save(directory / name)
    return directory


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    directory = write_clips(tmp_path_factory.mktemp("private") / DIRECTORY, SIGNERS)
    return DataSource(directory, pattern=PATTERN)


@pytest.fixture(scope="module")
def private_names(source):
    """Return `NAMES` and the paths of the temporary, working and package directories."""
    paths = (source.path.parent.parent, Path.cwd(), Path(slr_core.__file__).parent)
    return [*NAMES, *(str(path) for path in paths if len(str(path)) > 9)]


@pytest.fixture(scope="module")
def run(source, tmp_path_factory):
    return slr_core.train(
        source, make_quick_pose_recipe(**RECIPE), out=tmp_path_factory.mktemp("run")
    )


@pytest.fixture
def data(source, tmp_path):
    return shutil.copytree(source.path, tmp_path / "renamed")


def get_clip_paths(run, directory, split_name):
    ids = (record.id for record in run.recognizer.card.clips if record.part == split_name)
    return [directory / f"{clip_id}.npz" for clip_id in ids]


@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(text).encode(),
        lambda text: zlib.compress(9 * text.encode()),
        lambda text: b"data:image/png;base64," + base64.b64encode(zlib.compress(text.encode())),
    ],
)
def test_find_names_detects_encoded_name(tmp_path, encode):
    (tmp_path / "file").write_bytes(encode(f"signed by {SIGNERS[2]}."))
    assert find_names(tmp_path, NAMES) == {SIGNERS[2]}


def test_trained_model_has_no_names(run, private_names):
    assert {"run.json", "epochs.csv", "README.md", INDEX_FILE_NAME} <= {
        path.name for path in run.folder.iterdir()
    }
    assert not find_names(run.folder, private_names)


@pytest.mark.slow
def test_index_is_independent_of_signer_names(run, tmp_path):
    """A guessed name therefore cannot be confirmed with any hash function."""
    for name in SIGNERS[:2]:
        paths = sorted(get_clip_paths(run, run.data.path, "test"))
        clips = (
            Clip(str(index), path, path.name.split("_")[2], name)
            for index, path in enumerate(paths)
        )
        slr_core.teach(Dataset(tuple(clips)), run.folder, out=tmp_path / name)
    first, second = ((tmp_path / name / INDEX_FILE_NAME).read_bytes() for name in SIGNERS[:2])
    assert first == second


@pytest.mark.slow
def test_taught_models_have_no_names(run, private_names, tmp_path):
    directory = tmp_path / DIRECTORY / SIGNERS[0]
    for seed, label in enumerate(("one", "two"), 100):
        generate_take("wave", "horns", seed).save(directory / label / f"{CLIP_STEM}.npz")
    table = directory / f"{COLLECTOR}.csv"
    table.write_text(f"path,{COLLECTOR}\none/{CLIP_STEM}.npz,one\ntwo/{CLIP_STEM}.npz,two\n")
    columns = DataSource(table, columns={"label": COLLECTOR})
    slr_core.teach(columns, run.recognizer, add=True, out=tmp_path / "models/added")
    table.unlink()
    slr_core.teach(directory, run.recognizer, out=tmp_path / "models/taught")
    slr_core.teach(None, tmp_path / "models/added", forget="one", out=tmp_path / "models/forgot")
    clips = (
        Clip(f"{CLIP_STEM}{index}", path, f"s{index}", "7")
        for index, path in enumerate(directory.rglob("*.npz"))
    )
    public = Dataset(tuple(clips), public_name=PUBLIC_NAME)
    slr_core.teach(public, tmp_path / "models/taught", out=tmp_path / "models/public")
    assert not find_names(tmp_path / "models", private_names)


@pytest.mark.slow
def test_tuned_fused_and_refitted_models_have_no_names(run, source, private_names, tmp_path):
    recipe = make_quick_pose_recipe(**RECIPE)
    tuned = slr_core.train(source, recipe, start_from=run.folder, out=tmp_path / "tuned")
    fused = slr_core.fuse([run.folder, tuned.folder], source, out=tmp_path / "fused")
    slr_core.train(source, recipe, refit=True, out=tmp_path / "refit")
    assert (tmp_path / "refit/before-refit" / INDEX_FILE_NAME).exists()
    assert not find_names(tmp_path, private_names)
    assert [model.card.metrics["val"]["signers"] for model in (tuned.recognizer, fused)] == [
        "new"
    ] * 2
    assert evaluate(tmp_path / "fused", source.path).signers == "new"


@pytest.mark.slow
def test_crossvalidation_has_names_only_in_predictions(source, private_names, tmp_path):
    for _ in range(2):  # the second call reads the stored folds
        scores = slr_core.crossvalidate(
            source, make_quick_pose_recipe(**RECIPE), folds=2, out=tmp_path
        )
        assert scores.signers == "new"
    assert find_names(tmp_path / "predictions.csv", private_names) == {
        *SIGNERS,
        COLLECTOR,
        CLIP_STEM,
    }
    (tmp_path / "predictions.csv").unlink()
    assert not find_names(tmp_path, private_names)


@pytest.mark.slow
def test_export_has_no_names(run, private_names, tmp_path):
    slr_core.export(run.recognizer, tmp_path / "model.onnx")
    assert {path.name for path in tmp_path.iterdir()} == {"model.onnx", "model.json"}
    assert not find_names(tmp_path, private_names)


@pytest.mark.parametrize("name", ["format-1-pose", "format-2-taught", "format-3-joined"])
def test_saved_legacy_model_is_anonymous_and_matches_its_clips(name, pose_data, tmp_path):
    legacy_model = Recognizer.load(STORED / name)
    records = [*legacy_model.card.clips, *legacy_model.card.inherited]
    names = {*(record.signer for record in records if record.signer)}
    names |= {record.id for record in records if not record.by_name}
    assert find_names(STORED / name / "config.json", names) == names
    legacy_model.save(tmp_path)
    assert not find_names(tmp_path, names)
    has_warning = "confirm a guess at one" in (tmp_path / "README.md").read_text()
    assert has_warning == records[0].by_name

    clips = [Clip(item.id, tmp_path, digest="new", identity=item.identity) for item in records]
    if has_warning:  # its id alone must be enough
        clips = [Clip(item.id, tmp_path, digest="new") for item in records]
    assert Recognizer.load(tmp_path).card.find_splits(clips) == [item.part for item in records]


@pytest.mark.slow
def test_saved_legacy_model_keeps_source_options(run, data, tmp_path):
    legacy_model = shutil.copytree(STORED / "format-3-pose", tmp_path / "old")
    config = json.loads((legacy_model / "config.json").read_text())
    config["card"]["clips"] = [item.model_dump(mode="json") for item in run.recognizer.card.clips]
    options = {"pattern": PATTERN, "overrides": {"input.fps": 30}}
    config["card"]["sources"] = [{"name": DIRECTORY, "options": options}]
    config["labels"][:3], config["sign_seconds"] = SIGNS, {}
    config["members"][0]["mirror_pairs"] = []
    (legacy_model / "config.json").write_text(json.dumps(config))
    Recognizer.load(legacy_model).save(tmp_path / "new")
    assert not find_names(tmp_path / "new", NAMES)
    for model in (legacy_model, tmp_path / "new"):
        outcomes = evaluate(model, data).outcomes
        assert [item.clip.file_options for item in outcomes] == [(("input.fps", 30),)] * 6


@pytest.mark.slow
@pytest.mark.parametrize("name", ["asl100", "asl2000"])
def test_ready_made_models_have_no_names(name):
    directory = files(f"slr_{name}") / "model"
    assert not find_names(directory, ["wlasl100-keypoints", "nslt_2000.json"])
    assert not any(b"WLASL/" in path.read_bytes() for path in directory.iterdir())


@pytest.mark.slow
def test_report_has_names_only_on_request(run, private_names, data, tmp_path):
    corrupt, missing, mislabelled, *_ = get_clip_paths(run, data, "test")
    corrupt.write_bytes(b"PK")
    missing.unlink()
    generate_take(*SIGNS["go"], seed=99).save(
        data / f"{COLLECTOR}_{SIGNERS[0]}_rain_{CLIP_STEM}99.npz"
    )
    generate_take(*SIGNS["go"], seed=98).save(
        data / f"{COLLECTOR}_{SIGNERS[0]}_go_{CLIP_STEM}98.npz"
    )
    names = [*private_names, str(tmp_path)]
    assert run_slr("evaluate", run.folder, data, "--report", tmp_path / "a.html").exit_code == 0
    assert not find_names(tmp_path / "a.html", names)
    page = (tmp_path / "a.html").read_text()
    assert all(text in page for text in ("Signer 2", "<img", "missing or unreadable"))
    run_slr("evaluate", run.folder, data, "--report", tmp_path / "b.html", "--report-names")
    signers = {SIGNERS[0], mislabelled.name.split("_")[1]}
    assert find_names(tmp_path / "b.html", names) == {*signers, COLLECTOR, CLIP_STEM}


@pytest.mark.slow
def test_report_has_frames_only_on_request(run, video_run, video_data, monkeypatch, tmp_path):
    def write_images(model, clip, **options):
        scores = evaluate(model, Dataset((clip,)), split="all")
        (outcome,) = scores.outcomes
        scores = replace(scores, listed=[replace(outcome, rank=2)])  # force a misclassification
        slr_core.write_report(model, scores, tmp_path / "a.html", overwrite=True, **options)
        payloads = re.findall(r';base64,([^"]+)', (tmp_path / "a.html").read_text())
        return [np.array(Image.open(io.BytesIO(base64.b64decode(item)))) for item in payloads]

    video = Clip("a", next(video_data.glob("*/wave/*.mp4")), "wave")
    assert write_images(video_run.recognizer, video) == []
    assert len(write_images(video_run.recognizer, video, frames=True)) == 1

    red = Image.new("RGB", (64, 64), "red")
    monkeypatch.setattr("slr_keypoints.reader.PoseReader.poster", lambda *_: red)
    keypoints = Clip("a", next(run.data.path.iterdir()), "go")
    for frames in (False, True):
        (image,) = write_images(run.recognizer, keypoints, frames=frames)
        assert np.allclose(image.mean((0, 1)), (255, 0, 0), atol=5) == frames


def test_unseal_values_requires_key_file_digest():
    sealed = seal_value("Zoë", {"first": 1, "second": None})
    assert [[*unseal_values(sealed, [key])] for key in ("first", "second")] == [["Zoë"]] * 2
    assert not [*unseal_values(sealed, ["third", *(item.key_id for item in sealed)])]


@pytest.mark.slow
def test_evaluate_restores_sealed_source_options(run, data):
    scores = evaluate(run.folder, data, progress=(notes := NoteRecorder()))
    assert [item.clip.path for item in scores.outcomes] == get_clip_paths(run, data, "test")
    assert scores.summary() == evaluate(run.recognizer, run.data).summary()
    assert PATTERN in notes.text


def test_nameless_pattern_applies_to_new_clips(run, tmp_path):
    for directory, seed in (("old", 100), ("new", 101)):
        for label, sign in SIGNS.items():
            generate_take(*sign, seed=seed).save(tmp_path / directory / f"{label}_1.npz")
    slr_core.teach(DataSource(tmp_path / "old", pattern="{sign}_#"), run.folder, out=tmp_path / "m")
    assert len(evaluate(tmp_path / "m", tmp_path / "new").outcomes) == 3


@pytest.mark.slow
def test_evaluate_reports_missing_clips_of_edited_table(source, tmp_path):
    data = shutil.copytree(source.path, tmp_path / "data")
    rows = [
        "{},{},{}".format(path.name, *path.name.split("_")[1:3]) for path in sorted(data.iterdir())
    ]
    (table := data / "list.csv").write_text("\n".join([f"path,signer,{COLLECTOR}", *rows]), "utf-8")
    columns = DataSource(table, columns={"label": COLLECTOR})
    run = slr_core.train(columns, make_quick_pose_recipe(**RECIPE), out=tmp_path / "run")
    table.write_text(table.read_text("utf-8") + "\n", "utf-8")
    for split_name in ("train", "test"):
        (missing := get_clip_paths(run, data, split_name)[0]).unlink()
    result = evaluate(run.folder, table).to_json()
    assert (result["clips"], result["listed"]) == (5, 6)
    assert [row["clip"] for row in result["skipped"]] == [missing.stem]


@pytest.mark.slow
def test_evaluate_resolves_signer_pseudonyms_from_available_clips(run, data):
    def get_familiarity(split="test"):
        return evaluate(run.folder, DataSource(data, pattern=PATTERN), split=split).signers

    assert (get_familiarity(), get_familiarity("train")) == ("new", "shared")
    write_clips(data, ["Newcomer"], first_seed=100)
    assert get_familiarity() == "new"
    training_paths = get_clip_paths(run, data, "train")
    write_clips(data, [training_paths[0].name.split("_")[1]], first_seed=200)
    assert get_familiarity() == "shared"
    for path in training_paths:
        path.unlink()
    assert get_familiarity() == "unknown"
    for path in set(data.iterdir()) - set(get_clip_paths(run, data, "test")):
        path.unlink()
    assert get_familiarity() == "new"


def test_public_signers_match_without_their_training_clips(run, tmp_path):
    def list_clips(signer, seed, public_name=PUBLIC_NAME):
        generate_take(seed=seed).save(path := tmp_path / f"{seed}.npz")
        return Dataset((Clip(str(seed), path, "hello", signer),), public_name=public_name)

    slr_core.teach(list_clips("7", 100), run.folder, out=tmp_path / "model")
    cases = list_clips("7", 107), list_clips("8", 102), list_clips("7", 108, "Other")
    assert [evaluate(tmp_path / "model", case).signers for case in cases] == [
        "shared",
        "new",
        "new",
    ]


@pytest.mark.parametrize("content", [None, b"corrupt"])
def test_index_is_required_for_evaluation_but_not_prediction(run, tmp_path, content):
    directory = shutil.copytree(run.folder, tmp_path / "model")
    (directory / INDEX_FILE_NAME).unlink()
    if content:
        (directory / INDEX_FILE_NAME).write_bytes(content)
    assert Recognizer.load(directory).predict(generate_take()) == run.recognizer.predict(
        generate_take()
    )
    with pytest.raises(
        ModelError, match=f"{INDEX_FILE_NAME} is {'corrupt' if content else 'missing'}"
    ):
        evaluate(directory, run.data)
