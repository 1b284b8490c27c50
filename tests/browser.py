"""Headless browsers with a video as their camera. SLR_TEST_BROWSER=firefox selects Firefox."""

import base64
import os
import shutil
from contextlib import contextmanager

import av
from PIL import Image, ImageOps
from playwright.sync_api import sync_playwright

from slr_core import Clip
from slr_core.plugin_tools import Video

CHROMIUM = shutil.which("chromium")
USE_FIREFOX = os.environ.get("SLR_TEST_BROWSER") == "firefox"
FIREFOX = shutil.which("firefox") or shutil.which("firefox-esr")
BROWSER_EXECUTABLE = FIREFOX if USE_FIREFOX else CHROMIUM
CAMERA_SIZE, CAMERA_FPS = (640, 480), 25

FIREFOX_PREFERENCES = {
    "media.navigator.streams.fake": True,
    "media.navigator.permission.disabled": True,
    "media.autoplay.default": 0,
}
# Firefox has no file-backed fake camera, so getUserMedia is stubbed with a video's stream.
FAKE_CAMERA_SCRIPT = """
(navigator.mediaDevices ?? {}).getUserMedia = async () => {
  const bytes = Uint8Array.from(atob("BASE64"), (char) => char.charCodeAt(0));
  const video = Object.assign(document.createElement("video"), { loop: true, muted: true });
  video.src = URL.createObjectURL(new Blob([bytes], { type: "video/webm" }));
  await video.play();
  const canvas = Object.assign(document.createElement("canvas"), { width: 640, height: 480 });
  const drawFrame = () => canvas.getContext("2d").drawImage(video, 0, 0);
  drawFrame();
  setInterval(drawFrame, 40);
  return canvas.captureStream();
};
"""


def write_camera_file(directory, video_paths):
    """Concatenate `video_paths` into a 640x480 camera file in `directory`, and return its path."""
    name, codec = ("camera.webm", "libvpx") if USE_FIREFOX else ("camera.y4m", "rawvideo")
    options = {"b": "2M", "deadline": "realtime"} if USE_FIREFOX else {}
    with av.open(str(directory / name), "w") as container:
        stream = container.add_stream(codec, CAMERA_FPS, options)
        stream.codec_context.pix_fmt = "yuv420p"
        stream.codec_context.width, stream.codec_context.height = CAMERA_SIZE
        for video in (Video.open(Clip.at(path)) for path in video_paths):
            for frame in video.pictures(range(len(video.times)), max(CAMERA_SIZE)):
                padded = ImageOps.pad(Image.fromarray(frame), CAMERA_SIZE, color="grey")
                container.mux(stream.encode(av.VideoFrame.from_image(padded)))
        container.mux(stream.encode())
    return directory / name


@contextmanager
def launch_browser(camera_path=None):
    """Yield a page factory. The camera loops the file at `camera_path`, or else a test pattern."""
    with sync_playwright() as playwright:
        if USE_FIREFOX:
            browser = playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=BROWSER_EXECUTABLE,
                firefox_user_prefs=FIREFOX_PREFERENCES,
            )
        else:
            flags = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
            flags += [f"--use-file-for-fake-video-capture={camera_path}"] if camera_path else []
            browser = playwright.chromium.launch(executable_path=BROWSER_EXECUTABLE, args=flags)

        def new_page():
            page = browser.new_page(viewport={"width": 1366, "height": 650})
            if USE_FIREFOX and camera_path:
                content = base64.b64encode(camera_path.read_bytes()).decode()
                page.add_init_script(FAKE_CAMERA_SCRIPT.replace("BASE64", content))
            return page

        yield new_page


def get_button(page, name):
    return page.get_by_role("button", name=name)


def open_tab(page, tab_name):
    page.get_by_role("link", name=tab_name).click()


def fill_take_form(page, signer, sign):
    open_tab(page, "Your signs")
    page.get_by_label("Who is signing?").fill(signer)
    page.get_by_label("The sign's name").fill(sign)
