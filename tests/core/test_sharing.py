"""Model cards, and models on the Hub, which a mock server on loopback replaces."""

import hashlib
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import ModelCard, constants
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import slr_core
from helpers import generate_take, predict_probabilities, run_slr, write_takes
from slr_core import ModelError, Recognizer
from slr_core.model_store.config import Thresholds
from slr_core.model_store.index_file import INDEX_FILE_NAME
from slr_core.model_store.metadata import NegativesRecord
from slr_core.model_store.storage import MODEL_FILES

STORED = Path(__file__).parent / "stored_models"
MARKUP = [
    *("\n", "\r", "\n\n", "\t", "    ", "\x1b[2J", "```", "~~~", "---", "# ", "- ", "| "),
    *("<script>", "<!--", "![a](b.png)", "[a]: b", "*a*", "&amp;", "word"),
]
markup = st.lists(st.sampled_from(MARKUP), max_size=30).map(lambda parts: f"x{''.join(parts)}y")


def test_model_card_reports_metrics_without_signer_names(pose_run):
    path = pose_run.folder / "README.md"
    text, card = path.read_text(), pose_run.recognizer.card
    training = [record for record in card.clips if record.part == "train"]
    val = card.metrics["val"]
    assert "# A recogniser of 6 signs" in text
    assert f"| Validation | {val['clips']} | {100 * val['top1']:.1f}% |" in text
    assert f"trained on {len(training)} clips" in text
    assert all(label in text for label in pose_run.recognizer.labels)
    assert not any(record.signer in text for record in card.clips)
    assert ModelCard.load(path).data.library_name == "slr"


@pytest.fixture(scope="module")
def small_model():
    return Recognizer.load(STORED / "format-3-pose")


def test_model_card_reports_thresholds_false_accept_rate_and_weights(small_model, tmp_path):
    metadata = small_model.card.with_fields(not_signs=NegativesRecord(kept=9, held_out=40, sure=3))
    members = [replace(small_model.members[0], weight=weight) for weight in (0.75, 0.25)]
    thresholds = Thresholds(clip=0.4, spot=0.8)
    replace(small_model, card=metadata, members=members, thresholds=thresholds).save(tmp_path)
    text = (tmp_path / "README.md").read_text()
    assert "threshold is 0.4 for a clip and 0.8 for spotting" in text
    assert "false-accept rate is 7.5% on 40 held-out negatives" in text
    assert "    gcn-bert, weight 0.75\n    gcn-bert, weight 0.25\n" in text


@pytest.mark.slow
@settings(max_examples=25)
@given(text=markup)
@example(text="x" + " word" * 18 + " # <b>y")  # markup comes to the start of a wrapped line
def test_model_card_escapes_user_text(small_model, tmp_path_factory, text):
    def render_card(text):
        card = small_model.card.with_fields(text, language=text, readers=[text])
        directory = tmp_path_factory.mktemp("card")
        replace(
            small_model, labels=[text, *small_model.labels[1:]], card=card, sign_seconds={}
        ).save(directory)
        content = (directory / "README.md").read_bytes().decode()
        assert "\x1b" not in content
        tokens = MarkdownIt().enable("table").parse(content)[:-1]  # the last is the checksum
        blocks = [token.content for token in tokens if token.type == "code_block"]
        rest = [(token.type, token.content) for token in tokens if token.type != "code_block"]
        return rest, blocks

    (markup_tokens, blocks), (expected_tokens, _) = render_card(text), render_card("plain")
    assert markup_tokens == expected_tokens
    letters = "".join(text.replace("\x1b", "").split())
    assert sum(letters in "".join(block.split()) for block in blocks) >= 4


def test_model_card_does_not_overwrite_edited_readme(small_model, asl100, tmp_path):
    def save_and_read_card(model):
        model.save(tmp_path)
        for name in MODEL_FILES:
            (tmp_path / name).unlink(missing_ok=True)
        return readme.read_text()

    readme = tmp_path / "README.md"
    assert "of 6 signs" in save_and_read_card(small_model)
    text = save_and_read_card(asl100)
    assert "of 100 signs" in text
    for edited in (text.replace("100 signs", "our signs"), text + "Thanks.", "Notes", ""):
        readme.write_text(edited)
        assert save_and_read_card(small_model) == edited


ERROR_RESPONSES = {
    "ana/forbidden": (403, {}),
    "ana/gated": (403, {"X-Error-Code": "GatedRepo"}),
    "ana/busy": (429, {}),
    "ana/down": (503, {}),
    "ana/token": (401, {"X-Error-Message": "Invalid credentials in Authorization header"}),
}


class MockHubHandler(BaseHTTPRequestHandler):
    """A mock Hub. `server.repositories` maps `owner/name` to a directory for each revision."""

    def do_HEAD(self):
        self.server.requests.append((self.path, self.headers["User-Agent"]))
        repository, _, rest = self.path[1:].partition("/resolve/")
        revision, _, name = rest.partition("/")
        if error_response := ERROR_RESPONSES.get(repository):
            return self.send_headers(*error_response)
        directories = self.server.repositories.get(repository)
        if directories is None:
            return self.send_headers(401, {"X-Error-Code": "RepoNotFound"})
        commits = {
            directory: hashlib.sha1(bytes(directory)).hexdigest()
            for directory in directories.values()
        }
        directory = {**directories, **{commit: path for path, commit in commits.items()}}.get(
            revision
        )
        if directory is None:
            return self.send_headers(404, {"X-Error-Code": "RevisionNotFound"})
        if not (directory / name).exists():
            return self.send_headers(404, {"X-Error-Code": "EntryNotFound"})
        content = (directory / name).read_bytes()
        etag = f'"{hashlib.sha256(content).hexdigest()}"'
        return self.send_headers(200, {"X-Repo-Commit": commits[directory], "ETag": etag}, content)

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def send_headers(self, status, headers, content=b""):
        self.send_response(status)
        for header in {**headers, "Content-Length": str(len(content))}.items():
            self.send_header(*header)
        self.end_headers()
        return content

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    (foreign := tmp_path / "foreign").mkdir()
    (foreign / "config.json").write_text('{"model_type": "bert"}')
    (foreign / "model.safetensors").write_text("gigabytes")
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.requests = []
        server.repositories = {
            "ana/signs": {"main": STORED / "format-3-pose", "v1": STORED / "format-1-pose"},
            "ana/bert": {"main": foreign},
            "ana/empty": {"main": tmp_path},
        }
        url = f"http://127.0.0.1:{server.server_port}"
        # The variables are for other processes. This process has already read them.
        monkeypatch.setenv("HF_ENDPOINT", url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "home/hub"))
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "10")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        for name, value in {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "home/hub"),
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": False,
            "HF_HUB_ETAG_TIMEOUT": 10,
            "HF_HUB_OFFLINE": False,
        }.items():
            monkeypatch.setattr(constants, name, value)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def get_requested_files(hub):
    return {path.rpartition("/")[2] for path, _ in hub.requests}


@pytest.mark.parametrize(
    ("uri", "directory"),
    [("hf://ana/signs", "format-3-pose"), ("hf://ana/signs@v1", "format-1-pose")],
)
def test_hub_load_requests_only_config_and_weights(hub, uri, directory, capfd):
    expected = predict_probabilities(Recognizer.load(STORED / directory), generate_take())
    assert predict_probabilities(Recognizer.load(uri), generate_take()) == pytest.approx(expected)
    assert get_requested_files(hub) == {"config.json", "model.safetensors"}
    assert not any("torch" in agent or "agent" in agent for _, agent in hub.requests)
    assert capfd.readouterr() == ("", "")


def test_hub_load_follows_branch_and_uses_cache_offline(hub):
    assert not Recognizer.load("hf://ana/signs").is_taught
    hub.repositories["ana/signs"]["main"] = STORED / "format-3-taught"
    assert Recognizer.load("hf://ana/signs").is_taught
    hub.shutdown()
    hub.server_close()
    assert Recognizer.load("hf://ana/signs").is_taught


@pytest.mark.slow
def test_commands_and_api_accept_hub_uri(hub, tmp_path):
    takes = write_takes(tmp_path / "takes", {"hi": ("wave", "flat"), "bye": ("circle", "point")})
    command = [sys.executable, "-m", "slr_cli", "teach", takes, "--from", "hf://ana/signs"]
    subprocess.run([*command, "--out", tmp_path / "taught"], check=True)
    assert get_requested_files(hub) == {"config.json", "model.safetensors"}
    assert "taught, with no training, from 2 clips" in (tmp_path / "taught/README.md").read_text()
    assert "flat-wave" in run_slr("predict", takes / "hi/1.npz", "--model", "hf://ana/signs").stdout
    assert len(slr_core.embed(takes, "hf://ana/signs").vectors) == 2


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("hf://signs", "Write hf://owner/name"),
        ("hf://ana/signs/config.json", "Write hf://owner/name"),
        ("hf://ana/si--gns", "HFValidationError"),
        ("hf://ana/sings", "Check its name. If it is private"),
        ("hf://ana/signs@v2", "no such branch"),
        ("hf://ana/empty", "has no config.json"),
        ("hf://ana/bert", "not a model of slr"),
    ],
)
def test_invalid_hub_uri_fails_before_downloading_weights(hub, uri, message):
    with pytest.raises(ModelError, match=message):
        Recognizer.load(uri)
    assert get_requested_files(hub) <= {"config.json"}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("forbidden", "status 403. Access is forbidden"),
        ("gated", "It is gated"),
        ("busy", "status 429. Its rate limit"),
        ("down", "status 503. Try again later"),
        ("token", "token is invalid"),
    ],
)
def test_hub_http_error_names_its_cause(hub, monkeypatch, name, cause):
    monkeypatch.setattr("time.sleep", lambda _seconds: None)  # the client retries with a backoff
    with pytest.raises(ModelError, match=cause):
        Recognizer.load(f"hf://ana/{name}")


def test_hub_index_is_downloaded_lazily_from_same_commit(hub, small_model, tmp_path):
    small_model.save(tmp_path / "first")
    hub.repositories["ana/new"] = {"main": tmp_path / "first", "old": tmp_path / "first"}
    model = Recognizer.load("hf://ana/new")
    model.predict(generate_take())
    assert get_requested_files(hub) == {"config.json", "model.safetensors"}
    hub.repositories["ana/new"]["main"] = STORED / "format-3-taught"
    assert len(model.card.clips) == len(small_model.card.clips) == 72
    assert get_requested_files(hub) == {"config.json", "model.safetensors", INDEX_FILE_NAME}


def test_model_card_with_terms_links_its_license(small_model, tmp_path):
    replace(small_model, card=small_model.card.with_fields("No selling.")).save(tmp_path)
    data = ModelCard.load(tmp_path / "README.md").data
    assert (data.license, data.license_name) == ("other", "terms-of-the-training-data")
    assert "No selling." in (tmp_path / data.license_link).read_text()


def test_hub_load_fails_offline_without_cache(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match="Connect"):
        Recognizer.load("hf://ana/signs")
    assert not hub.requests
