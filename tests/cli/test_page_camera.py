"""Page tests with a real signer's video as the camera, and the real tracker."""

import pytest
from playwright.sync_api import expect

from browser import CAMERA_SIZE, fill_take_form, get_button, open_tab, write_camera_file
from slr_core import Clip, Live, SlrError
from slr_core.few_shot import classroom
from slr_core.plugin_tools import Video

BOOK_VIDEO = "wlasl100-videos/videos/69241.mp4"  # it starts and ends at rest
RECORDER_TIMING_SCRIPT = """() => {
  const { start, stop } = MediaRecorder.prototype;
  MediaRecorder.prototype.start = function () {
    this.startTime = performance.now();
    start.call(this);
  };
  MediaRecorder.prototype.stop = function () {
    window.recordedMilliseconds = performance.now() - this.startTime;
    stop.call(this);
  };
}"""


def reject_frame(*args):
    raise SlrError("The test has stopped the live view.")


@pytest.fixture(scope="module")
def camera_path(real_data, tmp_path_factory):
    return write_camera_file(tmp_path_factory.mktemp("camera"), [real_data / BOOK_VIDEO])


@pytest.mark.slow
def test_page_recognizes_looks_up_and_records_a_camera_sign(page, page_server, monkeypatch):
    # A loaded machine drops frames, and the server refuses that. See test_classroom.py.
    monkeypatch.setattr(classroom, "MIN_RECORDED_FRACTION", 0)
    get_button(page, "Start camera").press("Enter")
    expect(page.locator("#history")).to_contain_text("book")
    open_tab(page, "Look up")
    expect(page.locator(".ranking li").first).to_contain_text("book")
    assert not page_server.take_directory.exists()

    # The live view is disconnected, so that the encoder does not compete with the tracker.
    monkeypatch.setattr(Live, "see", reject_frame)
    page.evaluate(RECORDER_TIMING_SCRIPT)
    fill_take_form(page, "Ana", "หนังสือ")
    get_button(page, "Record a take").click()
    expect(page.locator("#notice")).to_contain_text("Saved a take")
    take = Video.open(Clip.at(page_server.take_directory / "Ana/หนังสือ/take-1.webm"))
    assert take.size == CAMERA_SIZE
    assert page.evaluate("recordedMilliseconds") >= 3500
