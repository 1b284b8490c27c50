"""`examples/web`, built as its README says, on a plain file server and in headless Chromium."""

import json
import shutil
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

SOURCE_DIRECTORY = Path(__file__).parents[1] / "examples/web"
NPM, CHROMIUM = shutil.which("npm"), shutil.which("chromium")
PHONE_VIEWPORT = {"width": 360, "height": 640}
TIMEOUT_MS = 600_000  # milliseconds; only a hang should fail, however busy the machine is

RUN_UNDER_NODE = """
import { readFileSync } from "node:fs";
import { InferenceSession, Tensor, env } from "onnxruntime-web";

env.wasm.numThreads = 1;
const session = await InferenceSession.create(readFileSync("dist/model.onnx"));
for (const [bits, aspect] of JSON.parse(readFileSync(0))) {
  const points = new Float32Array(Uint32Array.from(bits).buffer);
  const outputs = await session.run({
    keypoints: new Tensor("float32", points, [points.length / (75 * 3), 75, 3]),
    aspect: new Tensor("float32", [aspect], []),
  });
  const lists = Object.entries(outputs).map(([name, { data }]) => [name, [...data]]);
  console.log(JSON.stringify(Object.fromEntries(lists)));
}
"""


def install_site(directory):
    """Copy the example to `directory`, and install its dependencies."""
    shutil.copytree(
        SOURCE_DIRECTORY, directory, ignore=shutil.ignore_patterns("node_modules", "dist")
    )
    subprocess.run(
        [NPM, "ci", "--prefer-offline", "--no-audit", "--silent"], cwd=directory, check=True
    )
    return directory


def build_site(project, *arguments):
    command = ["node", "build.js", *arguments]
    return subprocess.run(command, cwd=project, capture_output=True, text=True)


def run_under_node(project, clips):
    """Return the built model's outputs on onnxruntime-web, for each (points, aspect) in `clips`."""
    # JSON has no NaN, so the points travel as their bits.
    inputs = [
        (points.astype(np.float32).view(np.uint32).ravel().tolist(), aspect)
        for points, aspect in clips
    ]
    command = ["node", "--input-type=module", "--eval", RUN_UNDER_NODE]
    lines = subprocess.check_output(command, cwd=project, input=json.dumps(inputs), text=True)
    return [json.loads(line) for line in lines.splitlines()]


@contextmanager
def serve_directory(directory):
    """Serve `directory` on loopback. Yield its URL, and a list of the requested paths."""
    requested_paths = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requested_paths.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", requested_paths
        finally:
            server.shutdown()


@contextmanager
def launch_phone_browser(camera_fps=20):
    """Yield a browser context with a small viewport, and no camera permission until granted."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM,
            args=[
                f"--use-fake-device-for-media-stream=fps={camera_fps}",
                "--deny-permission-prompts",
            ],
        )
        context = browser.new_context(viewport=PHONE_VIEWPORT)
        context.set_default_timeout(TIMEOUT_MS)
        yield context
        browser.close()


class SitePage:
    """The site in a browser tab, with every URL that it requested or that was blocked."""

    def __init__(self, context, url):
        self.page, self.requests = context.new_page(), []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.add_init_script(
            "window.blocked = [];"
            "addEventListener('securitypolicyviolation', (event) => blocked.push(event.blockedURI))"
        )
        self.page.goto(url)
        self.page.wait_for_selector("progress", state="hidden")
        self.initial_message = self.wait_for_message()

    def upload_file(self, path):
        self.page.set_input_files("#file", path)
        return self.wait_for_message()

    def wait_for_message(self):
        """Wait until the current task ends, and return the page's message."""
        self.page.wait_for_selector("#cancel", state="hidden")
        return self.page.inner_text("#message")

    def read_signs(self):
        """Return the listed signs with their probabilities."""
        rows = self.page.locator("#signs li").evaluate_all(
            "rows => rows.map(row => [row.firstChild.textContent, row.style.cssText])"
        )
        return {label: float(style.split()[-1].rstrip("%;")) / 100 for label, style in rows}

    def list_external_requests(self, url):
        """Return the requested or blocked URLs that are not under `url`."""
        requested_paths = self.requests + self.page.evaluate("blocked")
        return [address for address in requested_paths if not address.startswith(url)]
