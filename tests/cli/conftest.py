"""Fixtures for the page tests: a server that can be stopped and blocked, and a browser."""

import asyncio
import threading
from contextlib import contextmanager
from dataclasses import replace

import pytest
import uvicorn
from playwright.sync_api import expect

from browser import BROWSER_EXECUTABLE, launch_browser
from slr_cli.web import auth, server

TIMEOUT_MILLISECONDS = 90_000


class PageServer:
    """The real application on a free port, run in a thread, which starts faster than a process."""

    def __init__(self, model, take_directory):
        self.model, self.take_directory, self.port = model, take_directory, 0
        self.token = auth.generate_token()

    def start(self):
        listener = server.create_listener(self.port)
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/"
        app = server.create_app(self.model, self.take_directory, token=self.token, name="asl100")
        self.uvicorn_server = uvicorn.Server(uvicorn.Config(app, log_config=None))

        async def serve():
            self.loop = asyncio.get_running_loop()
            await self.uvicorn_server.serve([listener])

        self.thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
        self.thread.start()

    def stop(self):
        self.uvicorn_server.should_exit = True
        self.thread.join()

    @contextmanager
    def block_event_loop(self):
        self.loop.call_soon_threadsafe((release_event := threading.Event()).wait)
        try:
            yield
        finally:
            release_event.set()


@pytest.fixture
def page_server(asl100, tmp_path):
    model = replace(asl100, card=asl100.card.with_fields(language="Some Sign Language"))
    (page_server := PageServer(model, tmp_path / "signs")).start()
    yield page_server
    page_server.stop()


@pytest.fixture(scope="module")
def camera_path():
    """Return None, which selects the browser's test pattern. Override it to show a video."""


@pytest.fixture(scope="module")
def browser(camera_path):
    if not BROWSER_EXECUTABLE:
        pytest.skip("the browser is not on PATH")
    expect.set_options(timeout=TIMEOUT_MILLISECONDS)
    with launch_browser(camera_path) as new_page:
        yield new_page


@pytest.fixture
def page(browser, page_server):
    """Yield the loaded page. A script error or a request to another host fails the test."""
    page, errors = browser(), []
    page.set_default_timeout(TIMEOUT_MILLISECONDS)
    allowed_prefixes = (page_server.url, "data:", "blob:")
    # Firefox reports a WebSocket to a stopped server as a page error.
    page.on("pageerror", lambda error: "ws://" in error.message or errors.append(error))
    page.on(
        "request",
        lambda request: request.url.startswith(allowed_prefixes) or errors.append(request.url),
    )
    page.goto(f"{page_server.url}#token={page_server.token}")
    expect(page.get_by_label("Model", exact=True)).to_have_value("served")
    yield page
    page.context.close()
    assert errors == []
