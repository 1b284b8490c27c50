"""The static site in examples/web, from `slr export` to a prediction in a browser."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest

import slr_core
import static_site
from helpers import encode_video, generate_take
from slr_core import Clip
from slr_core.plugin_tools import Video
from slr_keypoints.orders import MEDIAPIPE
from slr_pose import Keypoints
from static_site import SitePage, build_site, serve_directory

pytestmark = pytest.mark.skipif(not static_site.NPM, reason="Node.js and npm are not installed")

# Returns each frame's width, height, and the red of its top left corner.
READ_FRAMES = """async (bytes) => {
  const { readFrames } = await import("./clip.js");
  const seen = [];
  for await (const { frame } of readFrames(new Blob([Uint8Array.from(bytes)]))) {
    const [red] = frame.getContext("2d").getImageData(8, 8, 1, 1).data;
    seen.push([frame.width, frame.height, red]);
  }
  return seen;
}"""
# Replaces the model's next prediction.
MOCK_NEXT_PREDICTION = """async (sure) => {
  const { prototype } = (await import("./model.js")).Model;
  const { predict } = prototype;
  prototype.predict = () => {
    prototype.predict = predict;
    return { usable: true, sure, signs: [{ words: ["<i>"], probability: 0.9 }] };
  };
}"""


@pytest.fixture(scope="module")
def model(asl100):
    """asl100 with one member, which exports faster, and labels that look like HTML tags."""
    labels = [f"<{label}>" for label in asl100.labels]
    members = [replace(asl100.members[0], weight=1)]
    return replace(asl100, labels=labels, members=members, synonyms=[])


@pytest.fixture(scope="module")
def project(model, tmp_path_factory):
    directory = static_site.install_site(tmp_path_factory.mktemp("site") / "web")
    slr_core.export(model, directory / "mine.onnx")
    built = build_site(directory, "mine.onnx", "--link", "/signs/{sign}?from=site")
    assert (built.returncode, built.stderr) == (0, "")
    assert "non-commercial" in built.stdout
    return directory


@pytest.fixture(scope="module")
def url(project):
    with serve_directory(project) as (address, _):
        yield f"{address}dist/"  # not at the host's root


@pytest.fixture(scope="module")
def phone():
    if not static_site.CHROMIUM:
        pytest.skip("Chromium is not installed")
    with static_site.launch_phone_browser(camera_fps=2) as context:
        yield context


@pytest.fixture(scope="module")
def shared_site(phone, url):
    return SitePage(phone, url)


@pytest.fixture
def site(shared_site, url):
    """The shared page. Afterwards, assert that it fits the viewport and requested no other host."""
    yield shared_site
    main = shared_site.page.locator("main").bounding_box()
    assert all(main[side] <= length for side, length in static_site.PHONE_VIEWPORT.items())
    assert shared_site.list_external_requests(url) == []


def make_gray_frames(count):
    return [np.full((48, 64, 3), 120, np.uint8)] * count


@pytest.mark.slow
def test_onnxruntime_web_matches_the_library_with_missing_points(model, project):
    random, clips = np.random.default_rng(0), []
    for seed, path in enumerate(["circle", "wave", "drop"] * 4):
        aspect = [9 / 16, 1, 4 / 3, 16 / 9][seed % 4]
        points = generate_take(path, seed=seed).select(MEDIAPIPE) / (aspect, 1, aspect)
        points[random.random(len(points)) < 0.3, 33:] = np.nan
        points[random.random(len(points)) < 0.2] = np.nan
        clips.append((points, aspect))
    no_hands = clips[0][0].copy()
    no_hands[:, 33:] = np.nan

    *outputs, refusal = static_site.run_under_node(project, [*clips, (no_hands, 1)])
    inputs = [Keypoints(points, size=(aspect, 1)) for points, aspect in clips]
    for output, probabilities in zip(outputs, model.probabilities(inputs), strict=True):
        assert np.allclose(output["probabilities"], probabilities, rtol=1e-2, atol=1e-6)
    embeddings = [output["embedding"] for output in outputs]
    assert np.allclose(embeddings, model.embed(inputs), atol=1e-4)
    assert [output["sure"] for output in outputs] == [
        [not prediction.unsure] for prediction in model.predict(inputs)
    ]
    assert refusal["usable"] == [False]


@pytest.mark.slow
def test_build_rejects_unsupported_models_and_arguments(project):
    for name, inputs in {"video": ["keyframes"], "old": ["keypoints", "aspect"]}.items():
        stub = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["" : 18]>
            stub (float {", float ".join(inputs)}) => (float usable)
            {{ usable = Identity({inputs[0]}) }}""")
        onnx.save(stub, project / f"{name}.onnx")
        (project / f"{name}.json").write_text(json.dumps({"labels": [], "terms": []}))
    (project / "alone.onnx").touch()
    for name, cause in {
        "runs/mine": "Usage",
        "mine.onnx --lnik=/{sign}": "Usage",
        "mine.onnx --link /signs": "{sign}",
        "alone.onnx": "alone.json does not exist",
        "video.onnx": "pose models only",
        "old.onnx": "an older slr",
    }.items():
        refused = build_site(project, *name.split())
        assert (refused.returncode, cause in refused.stderr) == (1, True)
    assert (project / "dist/model.onnx").read_bytes() == (project / "mine.onnx").read_bytes()


def test_page_lists_the_labels_and_terms(site, model):
    assert site.page.text_content("#labels") == ", ".join(model.labels)
    assert site.initial_message.startswith("Ready. It knows 100 signs")
    assert "non-commercial" in site.page.inner_text("#terms")


@pytest.mark.slow
def test_page_classifies_a_rotated_video_independently_of_device_speed(
    site, model, real_data, tmp_path
):
    video = Video.open(Clip.at(real_data / "wlasl100-videos/videos/69241.mp4"))
    frames = range(0, len(video.times), 5)
    tall = [np.pad(one, ((0, 128), (0, 0), (0, 0))) for one in video.pictures(frames, 256)]
    path = encode_video(tmp_path / "phone.mov", tall, times=video.times[frames], turn=90)

    site.upload_file(path)
    signs = site.read_signs()
    assert next(iter(signs)) == model.predict(path).label
    site.page.evaluate("() => { let now = performance.now(); performance.now = () => now += 900 }")
    site.upload_file(path)
    site.page.evaluate("delete performance.now")
    assert site.read_signs() == signs


def test_model_sums_the_probabilities_of_synonyms(site):
    signs = site.page.evaluate("""async () => {
      const { Model } = await import("./model.js");
      const yes = { data: [1] }, probabilities = { data: [0.25, 0.375, 0.3125] };
      const session = { run: () => ({ probabilities, usable: yes, sure: yes }) };
      const description = { labels: ["hurry", "book", "rush"], synonyms: [["hurry", "rush"]] };
      return (await new Model(session, description).predict([[[0, 0, 0]]], 1)).signs;
    }""")
    assert signs == [
        {"words": ["rush", "hurry"], "probability": 0.5625},
        {"words": ["book"], "probability": 0.375},
    ]


@pytest.mark.parametrize("sure", [True, False])
def test_page_shows_whether_a_prediction_is_confident(site, tmp_path, sure):
    site.page.evaluate(MOCK_NEXT_PREDICTION, sure)
    site.upload_file(encode_video(tmp_path / "a.mp4", make_gray_frames(1)))
    assert site.page.inner_text("#verdict") == ("<i>" if sure else "Not sure")
    assert site.page.inner_text("#signs").split() == ["<i>", "90%"]
    assert site.page.get_attribute("#signs a", "href") == "/signs/%3Ci%3E?from=site"


@pytest.mark.parametrize(
    ("name", "options", "expected_indices"),
    [
        ("a.mp4", {}, range(0, 12, 2)),
        ("a.mov", {"turn": 90, "times": np.arange(12) / 30.1}, range(0, 12, 2)),
        ("a.mov", {"turn": 180, "times": np.arange(12) / 50}, range(0, 12, 4)),
        ("a.mp4", {"turn": 270, "times": 3 + np.arange(12) / 25}, range(0, 12, 2)),
        ("a.mp4", {"squeeze": 2}, range(0, 12, 2)),
        ("a.webm", {"codec": "libvpx", "live": "1"}, range(0, 12, 2)),
    ],
)
def test_read_frames_samples_upright_frames_by_timestamp(
    site, tmp_path, name, options, expected_indices
):
    pictures = np.zeros((12, 96, 64, 3), np.uint8)
    pictures[:, :32, :32] = 20 * np.arange(1, 13).reshape(-1, 1, 1, 1)
    content = encode_video(tmp_path / name, pictures, **options).read_bytes()
    decoded_frames = site.page.evaluate(READ_FRAMES, list(content))
    assert [round(red / 20) - 1 for *_, red in decoded_frames] == list(expected_indices)
    assert {width / height for width, height, _ in decoded_frames} == {64 / 96}


def test_page_explains_each_unusable_file(site, tmp_path):
    whole = encode_video(tmp_path / "wall.mp4", make_gray_frames(4)).read_bytes()
    encode_video(tmp_path / "talk.mp4", make_gray_frames(20), times=range(20))
    (tmp_path / "cut.mp4").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "<b>notes.txt").write_text("book")
    (tmp_path / "empty.mp4").touch()
    for name, reason in {
        "<b>notes.txt": "It is not an MP4",
        "empty.mp4": "It is empty",
        "cut.mp4": "It is damaged",
        "talk.mp4": "It lasts over 15 seconds",
        "wall.mp4": "No signer's hands",
    }.items():
        assert site.upload_file(tmp_path / name).startswith(f"{name}: {reason}")
        assert site.read_signs() == {}


@pytest.mark.slow
def test_page_handles_denied_cancelled_and_completed_recordings(site, phone):
    site.page.click("#record")
    assert site.wait_for_message().startswith("The camera was refused")

    phone.grant_permissions(["camera"])
    # One script starts and cancels the take, so that a busy machine cannot come too late.
    track_state = site.page.evaluate("""() => new Promise((resolve) => {
      const video = document.querySelector("video");
      video.onplaying = () => {
        const [track] = video.srcObject.getTracks();
        video.onplaying = null;
        video.onemptied = () => resolve(track.readyState);
        document.querySelector("#cancel").click();
      };
      document.querySelector("#record").click();
    })""")
    assert (site.wait_for_message(), track_state) == ("Cancelled.", "ended")

    site.page.dblclick("#record")
    assert site.wait_for_message().startswith("Your recording: No signer's hands")


def test_content_security_policy_blocks_other_hosts(site, tmp_path):
    with serve_directory(tmp_path) as (other, requested_paths):
        site.page.evaluate("(url) => fetch(url, { mode: 'no-cors' }).catch(() => {})", other)
        assert requested_paths == []
    site.page.wait_for_function("() => blocked.length")
    assert site.page.evaluate("blocked.splice(0)") == [other]


@pytest.mark.slow
def test_page_reports_a_failed_download(phone, url):
    phone.route("**/*.data", lambda route: route.abort())
    site = SitePage(phone, url)
    phone.unroute_all()
    assert site.initial_message.startswith("The site did not load whole")
    assert site.page.is_disabled("#record")
    site.page.close()
