import io
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor, as_completed

import av
import numpy as np
import pytest
from fastapi.encoders import jsonable_encoder
from fastapi.testclient import TestClient
from PIL import Image
from starlette.websockets import WebSocketDisconnect

from helpers import generate_take, run_slr, write_takes
from slr_cli.web import auth, guards, server, temporary_files
from slr_cli.web.messages import remove_cli_hints
from slr_cli.web.state import NamedModel
from slr_core import Live, Recognizer
from slr_keypoints.skeleton import HAND_SLICE, JOINTS
from slr_pose import Keypoints

LIVE_URL = "ws://127.0.0.1:8000/api/live"
TOKEN = auth.generate_token()
CLIENT_OPTIONS = {
    "base_url": "http://127.0.0.1:8000",
    "headers": {"Authorization": f"Bearer {TOKEN}"},
}


@pytest.fixture
def client(pose_run, tmp_path, monkeypatch):
    (temporary_directory := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    app = server.create_app(pose_run.recognizer, tmp_path / "signs", token=TOKEN)
    with TestClient(app, **CLIENT_OPTIONS) as client:
        yield client


@pytest.fixture
def create_body(tmp_path_factory):
    def serialize_take(*sign, seed=1):
        generate_take(*sign, seed=seed).save(path := tmp_path_factory.mktemp("body") / "a.npz")
        return path.read_bytes()

    return serialize_take


def post_api(client, route, content=None, **query):
    return client.post(f"/api/{route}", params={"name": "A.NPZ", **query}, content=content)


def test_predict_matches_the_library_and_deletes_the_upload(
    client, create_body, pose_run, tmp_path
):
    prediction = post_api(client, "predict", create_body(), top=2, picture=True).json()
    expected = pose_run.recognizer.predict(generate_take(), top=2).signs
    assert prediction["signs"] == jsonable_encoder(expected)
    assert prediction["picture"].startswith("data:image/jpeg;base64,/9j/")
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_taught_model_predicts_uploaded_takes(client, create_body):
    assert (
        "No signs are taught"
        in post_api(client, "predict", create_body(), model="taught").json()["detail"]
    )
    for sign, trajectory in (("hi & bye", "wave"), ("rain", "drop"), ("rain", "drop")):
        assert post_api(client, "takes", create_body(trajectory), sign=sign).status_code == 201
    assert post_api(client, "takes", create_body(), sign="\u200b ").status_code == 422
    assert client.get("/api/status").json()["takes"] == {"hi & bye": 1, "rain": 2}
    assert post_api(client, "teach").json()["labels"] == ["hi & bye", "rain"]
    prediction = post_api(client, "predict", create_body("drop", seed=5), model="taught").json()
    assert prediction["signs"][0]["label"] == "rain"


def wait_for_review(client):
    deadline = time.monotonic() + 120
    while not (takes := client.get("/api/takes").json())["reviewed"]:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return takes


def predict_label(client, content, model="taught"):
    return post_api(client, "predict", content, model=model).json()["signs"][0]["label"]


def test_taught_model_is_refitted_after_each_change(client, create_body):
    post_api(client, "takes", create_body("wave"), sign="hello", signer="Ana")
    post_api(client, "takes", create_body("drop"), sign="rain", signer="Ana")
    assert predict_label(client, drop := create_body("drop", seed=5)) == "rain"

    client.patch("/api/signs", params={"sign": "rain", "to": "snow?"})
    assert predict_label(client, drop) == "snow?"
    removal = client.delete("/api/signs", params={"sign": "snow?"}).json()
    assert predict_label(client, drop) == "hello"
    client.post("/api/undo", params=removal)
    assert predict_label(client, drop) == "snow?"
    assert "no longer" in client.post("/api/undo", params=removal).json()["detail"]


@pytest.mark.slow
def test_externally_added_takes_are_taught_and_reviewed(client, tmp_path):
    initial_version = client.get("/api/pulse").json()["version"]
    write_takes(tmp_path / "new/Ana", {"hello": ("wave",), "rain": ("drop",)}, seeds=(1, 2, 10))
    (tmp_path / "new").rename(tmp_path / "signs")
    takes = wait_for_review(client)
    assert client.get("/api/pulse").json()["version"] != initial_version
    assert client.get("/api/status").json()["labels"]["taught"] == ["hello", "rain"]
    assert takes["new_take"] == {"right": 6, "tried": 6}
    assert [item["file"] for item in takes["signs"][0]["takes"]] == ["1.npz", "2.npz", "10.npz"]


@pytest.mark.slow
def test_take_is_played_and_removed_by_key(client, create_body):
    post_api(client, "takes", create_body(), sign="hello")
    route = f"/api/takes/{client.get('/api/takes').json()['signs'][0]['takes'][0]['key']}"
    assert Image.open(io.BytesIO(client.get(f"{route}/picture").content)).format == "JPEG"
    with av.open(io.BytesIO(client.get(f"{route}/video").content)) as video:
        assert len(list(video.decode())) == len(generate_take())
    assert client.delete(route).status_code == 200
    post_api(
        client, "takes", create_body("drop"), sign="hello"
    )  # reuses the removed take's file name
    assert client.delete(route).status_code == 404
    assert client.get("/api/status").json()["takes"] == {"hello": 1}


@pytest.mark.slow
def test_download_is_a_model_directory_without_private_names(client, create_body, tmp_path):
    for sign, trajectory in (("con", "wave"), ("rain", "drop"), ("removed sign", "circle")):
        post_api(client, "takes", create_body(trajectory), sign=sign, signer="Secret Signer")
    client.delete("/api/signs", params={"sign": "removed sign"})
    zipfile.ZipFile(io.BytesIO(client.get("/api/taught.zip").content)).extractall(tmp_path)
    content = b"".join(file.read_bytes() for file in (tmp_path / "your-signs").iterdir())
    assert not re.search(rb"(?i)secret signer|removed sign|take-1", content)
    assert Recognizer.load(tmp_path / "your-signs").predict(generate_take(seed=5)).label == "con"


def test_dictionary_defaults_to_the_served_model(client, create_body, asl100, tmp_path):
    served_model = client.app.state.slr.get_model("served")
    assert predict_label(client, create_body(), "dictionary") in served_model.labels
    app = server.create_app(
        served_model, tmp_path / "signs", token=TOKEN, dictionary=NamedModel("asl100", asl100)
    )
    with TestClient(app, **CLIENT_OPTIONS) as dictionary_client:
        assert predict_label(dictionary_client, create_body(), "dictionary") in asl100.labels
        assert (
            dictionary_client.get("/api/status").json()["models"]["dictionary"]["name"] == "asl100"
        )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.mp4", "a.npz", "a.pkl", "a.txt", "a.json", "a", "../a.npz/"])
@pytest.mark.parametrize("content", [b"nonsense", b""])
def test_invalid_upload_error_has_a_remedy_and_no_path_or_command(client, name, content):
    response = post_api(client, "predict", content, name=name)
    assert response.status_code == 422
    assert not re.search(r"`|slr|plugin|ffmpeg|scratch", detail := response.json()["detail"])
    assert ". " in detail


def test_missing_hands_error_has_no_terminal_advice(client, tmp_path):
    points = generate_take().points.copy()
    points[:, HAND_SLICE] = np.nan
    Keypoints(points, JOINTS).save(tmp_path / "a.npz")
    detail = post_api(client, "predict", (tmp_path / "a.npz").read_bytes()).json()["detail"]
    assert re.fullmatch(r"Cannot use the clip: no hands were found\. Keep them [^`]*\.", detail)


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("it is dark. Add light, or move.", "it is dark. Add light, or move."),
        ("it is long. Cut it, or use `slr spot`.", "it is long. Cut it."),
        ("it is dim. Blur harms; the video plugin copes.", "it is dim. Blur harms."),
        ("it broke. Convert it: ffmpeg -i A b.mp4", "it broke. Try another file."),
    ],
)
def test_remove_cli_hints_removes_command_clauses(reason, expected):
    assert remove_cli_hints(reason) == expected


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.org"},
        {"Host": "localhost.example.org:8000"},
        {"Origin": "http://example.org"},
        {"Origin": "http://127.0.0.1:9999"},
        {"Origin": "null"},
    ],
)
def test_cross_origin_requests_are_rejected(client, headers):
    assert client.get("/", headers=headers).status_code == 403
    assert client.post("/api/teach", headers=headers).status_code == 403
    with pytest.raises(WebSocketDisconnect), client.websocket_connect(LIVE_URL, headers=headers):
        pass


PUBLIC_PATHS = {"/api/status", "/api/pulse", "/api/predict"}


@pytest.mark.slow
@pytest.mark.parametrize("authorization", [b"", b"Bearer ", b"Bearer wrong", b"Bearer \xe9"])
def test_every_take_route_requires_the_token(client, create_body, authorization):
    post_api(client, "takes", create_body(), sign="secret sign", signer="Secret Signer")
    key = wait_for_review(client)["signs"][0]["takes"][0]["key"]
    client.headers = {"Authorization": authorization}
    paths = client.get("/openapi.json").json()["paths"]
    assert len(paths.keys() - PUBLIC_PATHS) >= 10
    for path in paths.keys() - PUBLIC_PATHS:
        for method in paths[path]:
            assert client.request(method, path.format(key=key)).status_code == 401, path
    assert post_api(client, "predict", create_body(), model="taught").status_code == 401
    assert post_api(client, "predict", create_body()).status_code == 200
    status = client.get("/api/status").json()
    assert (status["takes"], status["folder"], list(status["labels"])) == ({}, None, ["served"])
    assert client.get("/api/pulse").json() == {
        "version": client.app.state.slr.instance_id,
        "doing": None,
    }


def test_live_requires_the_token_for_the_taught_model(client, create_body):
    post_api(client, "takes", create_body(), sign="hello")
    client.headers = {}
    with client.websocket_connect(f"{LIVE_URL}?model=taught") as websocket:
        assert "token" in websocket.receive_json()["detail"]
    with client.websocket_connect(LIVE_URL) as websocket:
        websocket.send_text("taught")
        assert "token" in websocket.receive_json()["detail"]
    with client.websocket_connect(
        f"{LIVE_URL}?model=taught", ["slr", f"token.{TOKEN}"]
    ) as websocket:
        assert websocket.accepted_subprotocol == "slr"
        websocket.send_bytes(b"not a JPEG")
        assert "JPEG" in websocket.receive_json()["detail"]


def test_token_persists_in_a_private_file_and_is_replaced_if_exposed(tmp_path):
    token = auth.load_token(path := tmp_path / "state/token")
    assert (auth.load_token(path), path.stat().st_mode & 0o777) == (token, 0o600)
    path.chmod(0o644)
    assert auth.load_token(path) != token
    path.write_text("")
    assert (len(auth.load_token(path)), path.stat().st_mode & 0o777) == (48, 0o600)


def test_trash_is_listed_restored_and_emptied(client, create_body, tmp_path):
    for sign, trajectory in (("what?", "wave"), ("rain", "drop")):
        post_api(client, "takes", create_body(trajectory), sign=sign, signer="Ana")
        client.delete("/api/signs", params={"sign": sign})
    _, oldest = client.get("/api/trash").json()["removals"]
    assert oldest["takes"] == [{"sign": "what?", "signer": "Ana", "file": "take-1.npz"}]
    assert post_api(client, "undo", change="../signs").status_code == 422
    assert post_api(client, "undo", change=oldest["change"]).status_code == 200
    assert client.delete("/api/trash").json() == {"removals": []}
    assert list(tmp_path.rglob("*.npz")) == [tmp_path / "signs/Ana/what%3F/take-1.npz"]


@pytest.mark.slow
def test_start_deletes_temporary_files_of_dead_servers_only(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    script = """
import os
from slr_cli.web.temporary_files import create_temporary_directory
with create_temporary_directory() as directory:
    (directory / "abandoned.mp4").touch()
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    with temporary_files.create_temporary_directory() as directory:
        (in_use := directory / "in-use.mp4").touch()
        assert len(list(tmp_path.rglob("*.mp4"))) == 2
        temporary_files.delete_abandoned_directories()
        assert list(tmp_path.rglob("*.mp4")) == [in_use]
    assert list(tmp_path.iterdir()) == []


def test_malformed_request_returns_a_one_sentence_error(client):
    assert "--data-binary" in client.post("/api/predict", files={"file": b"a"}).json()["detail"]
    assert client.post("/api/takes").json()["detail"] == "sign: Field required."


def test_security_headers_restrict_the_page_to_its_origin(client):
    page = client.get("/", headers={"Origin": "http://127.0.0.1:8000"})
    assert "default-src 'self'" in page.headers["content-security-policy"]
    assert page.headers["cross-origin-resource-policy"] == "same-origin"
    assert client.get("/docs").status_code == 404
    assert "/api/predict" in client.get("/openapi.json").json()["paths"]


def test_oversized_upload_is_rejected_with_or_without_content_length(client, monkeypatch):
    monkeypatch.setattr(guards, "MAX_UPLOAD_BYTES", 1000)
    for content in (bytes(1001), iter([bytes(600)] * 2)):
        assert post_api(client, "predict", content).status_code == 413


def test_requests_over_the_concurrency_limit_return_503_immediately(
    client, create_body, monkeypatch
):
    release_event, predict = threading.Event(), Recognizer.predict
    monkeypatch.setattr(
        Recognizer, "predict", lambda *args: release_event.wait(30) and predict(*args)
    )
    slot_count, content, statuses = (
        client.app.state.slr.job_limiter.free_slot_count,
        create_body(),
        [],
    )
    with ThreadPoolExecutor(slot_count + 3) as executor:
        futures = [
            executor.submit(post_api, client, "predict", content) for _ in range(slot_count + 3)
        ]
        for future in as_completed(futures):
            statuses.append(future.result().status_code)
            if len(statuses) == 3:
                release_event.set()
    assert statuses == [503] * 3 + [200] * slot_count
    assert post_api(client, "predict", content).status_code == 200


@pytest.mark.slow
def test_live_reports_tracking_issues_and_invalid_frames(client):
    Image.new("RGB", (320, 240), "grey").save(blank_jpeg := io.BytesIO(), "JPEG")
    with client.websocket_connect(LIVE_URL) as websocket:
        websocket.send_bytes(blank_jpeg.getvalue())
        assert websocket.receive_json()["trouble"] == "No head and shoulders seen"
        websocket.send_text("not a picture")
        assert "JPEG" in websocket.receive_json()["detail"]


@pytest.mark.slow
def test_live_reports_no_issue_for_resting_hands_out_of_frame(client, real_data):
    with av.open(str(real_data / "wlasl100-videos/videos/69241.mp4")) as video:
        next(video.decode(video=0)).to_image().save(rest_jpeg := io.BytesIO(), "JPEG")
    with client.websocket_connect(LIVE_URL) as websocket:
        websocket.send_bytes(rest_jpeg.getvalue())
        prediction = websocket.receive_json()
    assert (prediction["trouble"], prediction["signing"]) == (None, False)
    assert len({colour for *_, colour in prediction["lines"]}) == 1  # a body, and no hand


@pytest.mark.slow
def test_live_switches_model_on_request_and_after_refit(client, create_body, monkeypatch):
    used_labels, original_use = [], Live.use
    monkeypatch.setattr(
        Live,
        "use",
        lambda self, model: used_labels.append(model.labels) or original_use(self, model),
    )
    Image.new("RGB", (64, 48), "grey").save(blank_jpeg := io.BytesIO(), "JPEG")
    with client.websocket_connect(LIVE_URL) as websocket:
        for sign in ("hello", "rain"):
            post_api(client, "takes", create_body(), sign=sign)
            post_api(client, "teach")
            if sign == "hello":
                websocket.send_text("taught")
            websocket.send_bytes(blank_jpeg.getvalue())
            assert websocket.receive_json()["signs"] == []
    assert used_labels[1:] == [["hello"], ["hello", "rain"]]


def test_serve_binds_loopback_and_reports_a_port_in_use(pose_run):
    with server.create_listener(0) as listener:
        host, port = listener.getsockname()
        assert (listener.family, host) == (socket.AF_INET, "127.0.0.1")
        result = run_slr("serve", "--model", pose_run.folder, "--port", port)
    assert (result.exit_code, "Choose another --port" in result.stderr) == (1, True)


def test_serve_loads_the_served_and_dictionary_models(pose_run, tmp_path, monkeypatch):
    apps = []
    monkeypatch.setattr(server, "run_server", lambda app, listener: apps.append(app))
    result = run_slr("serve", "--port=0", "--dictionary", pose_run.folder, "--signs", tmp_path)
    assert f"/#token={auth.load_token(auth.get_token_path())} " in result.stdout
    with TestClient(*apps, **CLIENT_OPTIONS) as client:
        status = client.get("/api/status").json()
    assert status["models"]["served"]["name"] == "asl100"
    assert status["labels"]["dictionary"] == pose_run.recognizer.labels


def test_video_model_stores_and_plays_takes_but_rejects_live_view(video_run, video_data, tmp_path):
    app = server.create_app(video_run.recognizer, tmp_path, token=TOKEN)
    with TestClient(app, **CLIENT_OPTIONS) as client:
        content = min(video_data.rglob("*.mp4")).read_bytes()
        assert post_api(client, "takes", content, name="a.mp4", sign="hello").status_code == 201
        key = wait_for_review(client)["signs"][0]["takes"][0]["key"]
        assert client.get(f"/api/takes/{key}/video").headers["content-type"] == "video/mp4"
        with client.websocket_connect(LIVE_URL) as websocket:
            assert "cannot follow a signer" in websocket.receive_json()["detail"]
