"""Headless browsers for tests. `page` needs `chromium`: `from browser import chromium, page`."""

import os
import shutil
from contextlib import contextmanager

import pytest

_PROGRAMS = (
    "chromium-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
)
_KEEP_OFF_THE_NETWORK = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]
# Marionette's own profile turns off updates and telemetry. Without DNS, nothing else gets out.
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.prefetch-next": False,
    "gfx.webrender.software": True,
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.newtabpage.enabled": False,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
    "ui.prefersReducedMotion": 1,
}


def unavailable(reason):
    """Skip a browser test and say why; with KAFA_REQUIRE_BROWSER=1, fail it instead."""
    if os.environ.get("KAFA_REQUIRE_BROWSER") == "1":
        pytest.fail(f"{reason}, and KAFA_REQUIRE_BROWSER=1 forbids skipping.", pytrace=False)
    pytest.skip(f"Browser test skipped: {reason}.")


@contextmanager
def running_chromium():
    """A playwright `Browser`. Never for a whole session: its event loop shuts out any other."""
    program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    if program is None:
        unavailable("no chromium was found on PATH")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        unavailable("playwright is not installed")
    # An emulated GPU draws far more slowly than none.
    arguments = [*_KEEP_OFF_THE_NETWORK, "--disable-gpu"]
    # Optimising onnxruntime's WebAssembly would take longer than a test uses it for.
    arguments.append("--js-flags=--no-wasm-tier-up --no-wasm-dynamic-tiering")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=arguments)
        yield browser
        browser.close()


def new_context(browser):
    # Painting is most of a test's time; fewer device pixels leave the layout as it is.
    return browser.new_context(locale="en-GB", reduced_motion="reduce", device_scale_factor=0.25)


@contextmanager
def watched_page(context):
    """A new tab. The test fails if `page.errors`, from the console, is not empty at its end."""
    page = context.new_page()
    page.errors = []
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
    yield page
    assert page.errors == []


@pytest.fixture(scope="module")
def chromium():
    with running_chromium() as browser:
        yield browser


@pytest.fixture
def page(chromium):
    with new_context(chromium) as context, watched_page(context) as page:
        yield page


@pytest.fixture
def firefox(tmp_path):
    """A `Marionette` session, since playwright drives only a Firefox of its own making.

    Downloads go to `tmp_path / "downloads"`.
    """
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None:
        unavailable("no firefox was found on PATH")
    try:
        from marionette_driver.marionette import Marionette
    except ImportError:
        unavailable("marionette-driver is not installed")
    (tmp_path / "downloads").mkdir()
    browser = Marionette(
        bin=program,
        app="fxdesktop",
        port=0,
        headless=True,
        workspace=str(tmp_path),
        gecko_log=str(tmp_path / "firefox.log"),
        prefs=_FIREFOX_PREFERENCES | {"browser.download.dir": str(tmp_path / "downloads")},
    )
    try:
        browser.start_session()
        yield browser
    finally:
        browser.cleanup()
