import shutil

import pytest
from playwright.sync_api import sync_playwright

import runlake
from tests.present.page.browsing import serving, settled
from tests.support import SIMULATED


# Playwright's event loop would be in the way of later tests, so it ends with each module.
@pytest.fixture(scope="module")
def chromium():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        # One window for all tests: each new one costs seconds, and compiles Plotly again.
        window = browser.new_context(viewport={"width": 1400, "height": 1000})
        window.new_page()
        yield window


@pytest.fixture
def page(chromium):
    """A dialog, an error, or a request to anything but the page's own server fails the test."""
    page = chromium.new_page()
    page.set_default_timeout(60_000)
    faults, own = [], ("file:", "data:", "blob:", "http://127.0.0.1:")
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", faults.append)
    page.on(
        "console", lambda message: "Content Security" in message.text and faults.append(message)
    )
    yield page
    page.close()
    assert faults == []


@pytest.fixture(scope="module")
def port(warehouse):
    with serving(warehouse) as port:
        yield port


@pytest.fixture(scope="session")
def examples(tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("examples") / "warehouse"
    runlake.ingest(SIMULATED, warehouse=warehouse, workers=1)
    return warehouse


@pytest.fixture(scope="module")
def examples_port(examples):
    with serving(examples) as port:
        yield port


@pytest.fixture
def visit(page):
    def visited(port, address=""):
        page.goto(f"http://127.0.0.1:{port}/#/{address}")
        return settled(page)

    return visited


@pytest.fixture
def open_report(page, cli, tmp_path):
    """Opens what a command writes, with no network."""

    def opened(*arguments, address="", **options):
        cli(*arguments, "--output", tmp_path / "page.html", **options)
        page.context.set_offline(True)
        page.goto(f"{(tmp_path / 'page.html').as_uri()}#/{address}")
        return settled(page)

    return opened
