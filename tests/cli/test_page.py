"""Page tests in a browser, with generated keypoint files and a stub for the live tracker."""

import queue
import re
import threading
import time
import zipfile
from dataclasses import dataclass, field

import pytest
from playwright.sync_api import expect

from browser import USE_FIREFOX, fill_take_form, get_button, open_tab
from helpers import generate_take, write_takes
from slr_cli.web import live
from slr_core import Classroom, Moment, Recognizer, Spot

MARKUP = "<b>a &amp; b's</b>"  # renders differently if parsed as HTML
VIEWPORT_SIZES = [(1366, 650), (683, 650), (390, 664), (375, 667), (320, 568)]


@dataclass
class StubLive:
    """A stub for `Live` that returns the queued `spots`."""

    max_fps: float = 12
    delay_seconds: float = 0
    spots: queue.SimpleQueue = field(default_factory=queue.SimpleQueue)
    resume_event: threading.Event = field(default_factory=threading.Event)

    def see(self, seconds, frame):
        self.resume_event.wait()
        time.sleep(self.delay_seconds)
        return Moment(seconds, False), [self.spots.get() for _ in range(self.spots.qsize())]

    def use(self, model):
        pass

    def close(self):
        pass


@pytest.fixture
def stub_live(monkeypatch, page_server):
    (stub := StubLive()).resume_event.set()
    monkeypatch.setattr(live, "Live", lambda model: stub)
    yield stub
    stub.resume_event.set()


@pytest.fixture
def write_clips(tmp_path):
    """Return a function that writes keypoint files named TRAJECTORY-SEED, such as "wave-1"."""

    def write_named_clips(*names):
        for name in names:
            trajectory, seed = name.split("-")
            generate_take(trajectory, seed=int(seed)).save(tmp_path / f"{name}.npz")
        return [tmp_path / f"{name}.npz" for name in names]

    return write_named_clips


def upload_takes(page, signer, sign, files):
    fill_take_form(page, signer, sign)
    page.set_input_files("#files", files)
    expect(page.locator("#notice")).to_contain_text(re.compile(f"Saved .*{files[-1].name}"))


def start_camera(page):
    get_button(page, "Start camera").dblclick()
    expect(page.locator("#live-status")).to_have_text(re.compile("Ready|Too few"))


def test_history_shows_a_prediction_or_error_per_file(page, write_clips, tmp_path, asl100):
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "empty.mp4").touch()
    wave, drop = write_clips("wave-1", "drop-1")
    page.set_input_files("#files", [wave, tmp_path / "notes.txt", tmp_path / "empty.mp4", drop])
    expected = [
        f"{asl100.predict(wave).label}.*wave-1.npz",
        r"notes.txt.*not a video.*\. \w",
        r"empty.mp4.*is empty\. \w",
        f"{asl100.predict(drop).label}.*drop-1.npz",
    ]
    expect(page.locator("#history li")).to_have_text([re.compile(text) for text in expected])
    get_button(page, "what the model saw in wave-1.npz").click()
    expect(page.locator("#viewer img")).to_be_visible()
    page.keyboard.press("Escape")
    get_button(page, "Clear").click()
    expect(page.locator("#history li")).to_have_count(0)


@pytest.mark.skipif(USE_FIREFOX, reason="only Chromium can simulate dropping a directory")
def test_drop_reports_a_directory_as_an_error(page, write_clips, tmp_path):
    (directory := tmp_path / "holiday.mp4").mkdir()
    data = {
        "items": [],
        "files": [str(directory), str(*write_clips("wave-1"))],
        "dragOperationsMask": 1,
    }
    cdp_session = page.context.new_cdp_session(page)
    for event in ("dragEnter", "dragOver", "drop"):
        cdp_session.send(
            "Input.dispatchDragEvent", {"type": event, "x": 99, "y": 199, "data": data}
        )
    expected = [re.compile("holiday.mp4It is a folder. Open it"), re.compile("%wave-1.npz")]
    expect(page.locator("#history li")).to_have_text(expected)


def test_label_search_filters_case_insensitively(page):
    expect(page.locator("#recognise-panel .language")).to_have_text(
        "100 signs of Some Sign Language"
    )
    get_button(page, "Search signs").click()
    page.get_by_role("searchbox").fill("OOK")
    expect(page.locator("#label-list li")).to_have_text(["book", "cook"])


@pytest.mark.slow
def test_mislabeled_take_is_flagged_played_removed_and_restored(page, page_server, write_clips):
    upload_takes(page, "Ana", "Dr.", write_clips("wave-1", "wave-2"))
    upload_takes(page, "Ana", MARKUP, write_clips("drop-1", "drop-2"))
    upload_takes(page, "Ivo", MARKUP, write_clips("drop-3"))
    upload_takes(page, "Ivo", "d\u200br.", write_clips("wave-3", "drop-4"))
    expect(page.locator("#taught-state")).to_have_text("2 signs from 7 takes by 2 signers.")
    expect(page.locator("#scores")).to_contain_text(re.compile("a take.*6 of 7.*signer.* of 7"))

    page.locator("#advice .warning").get_by_role("button", name="Dr.").click()
    mislabeled_take = page.locator(".takes .flagged")
    expect(mislabeled_take).to_have_text(re.compile(f"IvoLooks like .+{MARKUP}"))
    get_button(mislabeled_take, "Play").click()
    expect(page.locator("#viewer video")).to_have_js_property("videoWidth", 360)
    page.keyboard.press("Escape")

    get_button(mislabeled_take, "Remove").click()
    expect(page.locator("#scores")).to_contain_text("100% 6 of 6")
    assert not (file := page_server.take_directory / "Ivo/Dr%2E/take-2.npz").exists()
    expect(get_button(page, "Undo")).to_be_focused()
    page.keyboard.press("Enter")
    expect(mislabeled_take).to_have_count(1)
    assert file.exists()

    get_button(page, "Rename").click()
    page.get_by_label("The new name").fill("con")
    page.keyboard.press("Enter")
    expect(page.locator("#signs summary bdi")).to_have_text([MARKUP, "con"])
    get_button(page, "Remove sign").click()
    expect(page.locator("#signs summary bdi")).to_have_text([MARKUP])


@pytest.mark.slow
def test_existing_takes_are_taught_and_persist_across_reload_and_restart(
    page, page_server, write_clips, tmp_path
):
    write_takes(page_server.take_directory, {"hello": ("wave",), "rain": ("drop",)})
    open_tab(page, "Your signs")
    expect(page.locator("#advice")).to_contain_text("Record more of hellorain")
    if not USE_FIREFOX:
        with page.expect_download() as download:
            get_button(page, "Download").click()
        zipfile.ZipFile(download.value.path()).extractall(tmp_path)
        assert Recognizer.load(tmp_path / "your-signs").labels == ["hello", "rain"]
    get_button(page, "Try it").click()

    page_server.stop()
    expect(page.locator("#connection")).to_contain_text("The server has stopped")
    write_takes(page_server.take_directory, {"round": ("circle",)})
    page_server.start()
    expect(page.locator("#recognise-panel .language")).to_contain_text("3 signs")
    expect(page.locator("#connection")).to_be_empty()
    page.reload()
    expect(page.get_by_label("Model", exact=True)).to_have_value("taught")
    page.set_input_files("#files", write_clips("drop-5"))
    expect(page.locator("#history li > bdi")).to_have_text("rain")

    open_tab(page, "Look up")
    page.get_by_label("Dictionary").select_option("taught")
    page.set_input_files("#files", write_clips("circle-5"))
    expect(page.locator(".ranking li")).to_have_count(3)
    expect(page.locator(".ranking li").first).to_contain_text("round")
    expect(page.locator(".ranking img").first).to_have_js_property("naturalWidth", 360)


def double_click(page, target, interval_milliseconds):
    target.scroll_into_view_if_needed()
    box = target.bounding_box()
    position = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    # The clicks are timed in the page, since a busy test process would space them further apart.
    page.evaluate(
        """async ([clientX, clientY, interval]) => {
          const options = { clientX, clientY, detail: 1, bubbles: true, cancelable: true };
          const clicks = [new MouseEvent("click", options), new MouseEvent("click", options)];
          document.elementFromPoint(clientX, clientY).dispatchEvent(clicks[0]);
          await new Promise((resolve) => setTimeout(resolve, interval));
          document.elementFromPoint(clientX, clientY).dispatchEvent(clicks[1]);
        }""",
        [*position, interval_milliseconds],
    )


@pytest.mark.slow
@pytest.mark.parametrize("interval_milliseconds", [120, 300])
def test_double_click_removes_one_item_and_undo_persists_across_notices(
    page, page_server, interval_milliseconds
):
    write_takes(
        page_server.take_directory, {"hello": ("wave",), "rain": ("drop",)}, seeds=(1, 2, 3)
    )
    open_tab(page, "Your signs")
    # Wait for the review: it replaces the rows, which would lose a click in progress.
    expect(page.locator("#scores")).to_contain_text("6 of 6")
    expect(page.locator("#advice")).not_to_contain_text("Check")
    for sign in ("hello", "rain"):
        page.locator("#signs summary", has_text=sign).click()
    double_click(page, page.locator(".takes .remove").first, interval_milliseconds)
    expect(page.locator("#scores")).to_contain_text("of 5")
    double_click(page, get_button(page, "Remove sign").first, interval_milliseconds)
    expect(page.locator("#signs summary bdi")).to_have_text(["rain"])
    expect(page.locator("#removals li")).to_have_count(2)
    expect(page.locator("#notice")).to_be_hidden()

    get_button(page, "Record a take").click()
    expect(page.locator("#notice")).to_contain_text("Say who is signing")
    get_button(page, "Undo").click()
    expect(page.locator("#taught-state")).to_have_text("2 signs from 5 takes.")


@pytest.mark.slow
def test_trash_is_restored_after_restart_and_emptied_after_confirmation(page, page_server):
    write_takes(page_server.take_directory, {"hello": ("wave",), "rain": ("drop",)})
    (page_server.take_directory / "hello/photo.heic").write_bytes(b"photo")
    open_tab(page, "Your signs")
    expect(page.locator("#problems")).to_contain_text(re.compile("1 file.*photo.heic"))
    for sign in ("hello", "rain"):
        expect(page.locator("#taught")).to_have_attribute("aria-busy", "false")
        page.locator("#signs summary", has_text=sign).click()
        get_button(page, "Remove sign").press("Enter")
        expect(page.locator("#signs")).not_to_contain_text(sign)
    page_server.stop()
    page_server.start()
    page.reload()
    page.locator("#trash summary").click()
    page.get_by_role("button", name=re.compile("Restore.*hello")).click()
    expect(page.locator("#signs summary bdi")).to_have_text(["hello"])
    get_button(page, "Empty trash").press("Enter")
    expect(page.locator("#confirm-empty")).to_contain_text("deletes 1 take")
    assert len(list(page_server.take_directory.rglob("*.npz"))) == 2
    get_button(page, "Delete permanently").press("Enter")
    expect(page.locator("#trash")).to_be_hidden()
    assert list(page_server.take_directory.rglob("*.npz")) == [
        page_server.take_directory / "hello/1.npz"
    ]


@pytest.mark.slow
def test_page_without_token_explains_and_accepts_the_printed_url(page, page_server, write_clips):
    write_takes(page_server.take_directory, {"hello": ("wave",)})
    assert page_server.token not in page.url
    assert page.context.cookies() == []
    page.evaluate("sessionStorage.clear()")
    page.reload()
    expect(page.locator("#connection")).to_contain_text("address that slr serve printed")
    page.set_input_files("#files", write_clips("wave-1"))
    expect(page.locator("#history .probability")).to_have_count(1)
    open_tab(page, "Your signs")
    expect(page.locator("#signs")).to_contain_text("does not have the token")
    page.goto(f"{page_server.url}#token={page_server.token}")
    expect(page.locator("#connection")).to_be_empty()
    expect(page.locator("#signs summary bdi")).to_have_text(["hello"])


@pytest.mark.slow
def test_live_status_reflects_frame_rate_and_connection(page, page_server, stub_live):
    live_status = page.locator("#live-status")
    start_camera(page)
    stub_live.spots.put(Spot(0, 1, "book", 0.95))
    stub_live.spots.put(Spot(1, 2, "cook", 0.3, unsure=True))
    expect(page.locator("#history li")).to_have_text(["cookunsure30%", "book95%"])
    expect(page.locator("#prediction")).to_contain_text("Unsure")

    stub_live.delay_seconds = 0.4
    expect(live_status).to_contain_text("Too few pictures")
    stub_live.delay_seconds = 0
    stub_live.resume_event.clear()
    expect(live_status).to_contain_text("Waiting for the server")
    stub_live.resume_event.set()
    with page_server.block_event_loop():
        expect(page.locator("#connection")).to_contain_text("not answering")
        expect(live_status).to_contain_text("Waiting for the server")

    page_server.stop()
    expect(page.locator("#connection")).to_contain_text("has stopped")
    page_server.start()
    stub_live.spots.put(Spot(0, 1, "again", 0.95))
    expect(page.locator("#prediction strong")).to_have_text("again")


@pytest.mark.slow
def test_recorder_validates_names_discards_partial_takes_and_retries_uploads(
    page, page_server, stub_live, monkeypatch
):
    # The camera shows no signer, so the server's validation of takes is bypassed.
    monkeypatch.setattr(Classroom, "add", lambda self, *args, seconds: self._store.add(*args))
    notice, countdown = page.locator("#notice"), page.locator("#countdown")
    for signer, sign, expected_message in (
        ("", "a", "who is"),
        ("a", "\u200b", "blank"),
        ("a", "ก" * 99, "long"),
    ):
        fill_take_form(page, signer, sign)
        get_button(page, "Record a take").click()
        expect(notice).to_contain_text(expected_message)
        expect(page.locator("#live-status")).to_have_text("Camera off")

    fill_take_form(page, "Ana", "hello")
    page.evaluate("""() => new MutationObserver((_, observer) => {
      observer.disconnect();
      document.getElementById("camera-switch").click();
    }).observe(document.getElementById("recording"), { attributeFilter: ["value"] })""")
    get_button(page, "Record a take").click()
    expect(notice).to_contain_text("The camera was stopped, so nothing was saved")
    expect(countdown).to_be_empty()
    assert not page_server.take_directory.exists()

    page_server.stop()
    get_button(page, "Record a take").click()
    expect(page.locator("#unsaved")).to_contain_text("Not saved yet")
    page_server.start()
    expect(notice).to_contain_text("Saved a take")
    expect(page.locator("#unsaved li")).to_have_count(0)
    assert [path.name for path in (page_server.take_directory / "Ana/hello").iterdir()] == [
        "take-1.webm"
    ]


@pytest.mark.slow
def test_prediction_and_notices_are_in_viewport_at_every_size(page, page_server, write_clips):
    write_takes(page_server.take_directory, {f"sign {number} " * 9: () for number in range(12)})
    open_tab(page, "Look up")
    page.set_input_files("#files", write_clips("wave-1"))
    expect(page.locator(".ranking li")).to_have_count(10)
    open_tab(page, "Recognise")
    page.set_input_files("#files", write_clips(*(f"wave-{seed}" for seed in range(6))))
    expect(page.locator("#prediction")).to_contain_text("wave-5.npz")
    open_tab(page, "Your signs")
    expect(page.locator("#signs summary")).to_have_count(12)
    get_button(page, "Record a take").click()
    selector_by_tab = {
        "Recognise": "#prediction",
        "Look up": ".ranking li >> nth=0",
        "Your signs": "#record",
    }
    for width, height in VIEWPORT_SIZES:
        page.set_viewport_size({"width": width, "height": height})
        for tab_name, main_selector in selector_by_tab.items():
            open_tab(page, tab_name)
            for selector in (
                main_selector,
                "#notice",
                "#live-status",
                "#camera-switch",
                "#show-about",
            ):
                expect(page.locator(selector)).to_be_in_viewport(ratio=0.98)
            assert page.evaluate("document.documentElement.scrollWidth") == width
