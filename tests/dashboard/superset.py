"""A real Superset on loopback, and what a browser gets from its dashboard."""

import json
import os
import secrets
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from runlake.pipelines.dashboard.definition import Number, Table, load
from tests.dashboard.expected import comparable

DEFINITION = load()
# The packaged page asks scarf.sh for a tracking pixel, whatever the environment says.
SETTINGS = """
SECRET_KEY = {secret!r}
# On a busy machine a chart can take longer than the usual minute.
SUPERSET_WEBSERVER_TIMEOUT = 180
TALISMAN_CONFIG = {{
    "content_security_policy": {{"img-src": ["'self'", "blob:", "data:"]}},
    "force_https": False,
    "session_cookie_secure": False,
}}
"""


class Superset:
    def __init__(self, programs, home):
        self.programs, self.home, self.password = Path(programs), home, secrets.token_hex()
        (home / "superset_config.py").write_text(SETTINGS.format(secret=secrets.token_hex(32)))
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "SUPERSET_HOME": str(home),
            "SUPERSET_CONFIG_PATH": str(home / "superset_config.py"),
            "SCARF_ANALYTICS": "false",
            # Far from UTC, in which the dashboard must show its times.
            "TZ": "Pacific/Auckland",
        }

    def run(self, *arguments):
        command = [self.programs / "superset", *arguments]
        subprocess.run(command, env=self.environment, cwd=self.home, check=True, timeout=900)

    def set_up(self):
        self.run("db", "upgrade")
        person = "--username admin --firstname A --lastname B --email admin@example.com".split()
        self.run("fab", "create-admin", *person, "--password", self.password)
        self.run("init")

    @contextmanager
    def serving(self):
        # Requests wait in the socket's queue until the server is up.
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            options = f"--bind fd://{listener.fileno()} --threads 4 --timeout 300".split()
            server = subprocess.Popen(
                [self.programs / "gunicorn", *options, "superset.app:create_app()"],
                env=self.environment,
                cwd=self.home,
                pass_fds=[listener.fileno()],
            )
        try:
            yield self
        finally:
            server.terminate()
            server.wait()


class Visitor:
    """Keeps the answer to each chart's latest request, so the queries are the page's own."""

    def __init__(self, page, url, password):
        self.page, self.url, self.requests, self.waiting = page, url, {}, set()
        page.set_default_timeout(180_000)
        page.on("request", self._note)
        page.on("requestfinished", self.waiting.discard)
        page.on("requestfailed", self.waiting.discard)
        page.goto(f"{url}/login/")
        page.locator("#username").fill("admin")
        page.locator("#password").fill(password)
        page.locator("#password").press("Enter")
        page.wait_for_url("**/welcome/")

    def _note(self, request):
        if urlsplit(request.url).path == "/api/v1/chart/data":
            self.waiting.add(request)
            self.requests[json.loads(request.post_data)["form_data"].get("slice_id")] = request

    def listed(self, kind):
        return self.page.request.get(f"{self.url}/api/v1/{kind}/?q=(page_size:100)").json()[
            "result"
        ]

    def upload(self, archive):
        """Sends what the import button sends."""
        token = self.page.request.get(f"{self.url}/api/v1/security/csrf_token/").json()["result"]
        file = {"name": archive.name, "mimeType": "application/zip", "buffer": archive.read_bytes()}
        answer = self.page.request.post(
            f"{self.url}/api/v1/dashboard/import/",
            headers={"X-CSRFToken": token},
            multipart={"formData": file, "overwrite": "true"},
        )
        assert answer.ok, answer.text()

    def open(self, time_range=None):
        state = f"(extraFormData:(time_range:'{time_range}'),filterState:(value:'{time_range}'))"
        filters = f"?native_filters=(NATIVE_FILTER-last-logged:{state})" if time_range else ""
        self.page.goto(f"{self.url}/superset/dashboard/runlake/{filters}")
        self.requests.clear()
        self.waiting.clear()
        self.page.get_by_role("tab", name="Cost").wait_for()

    def show(self, tab):
        self.page.get_by_role("tab", name=tab).click()
        self._settle()

    def choose(self, title, value):
        self._settle()
        box = self.page.locator(f"input#NATIVE_FILTER-{title.lower()}")
        box.focus()
        box.press("ArrowDown")
        self.page.locator(".ant-select-item-option:visible").get_by_text(value, exact=True).click()
        box.blur()
        self._settle()

    def apply(self):
        self.page.get_by_role("button", name="Apply filters").click()
        self._settle()

    def _settle(self):
        calm, deadline = 0, time.monotonic() + 180
        while calm < 8:
            assert time.monotonic() < deadline, "the page never stops loading"
            self.page.wait_for_timeout(250)
            is_busy = self.waiting or self.page.locator(".loading:visible").count()
            calm = 0 if is_busy else calm + 1

    def rows(self, pictures=None):
        """Visits every tab, and gives each chart's rows."""
        shown, ids = {}, {one["slice_name"]: one["id"] for one in self.listed("chart")}
        for title, rows in DEFINITION.tabs.items():
            self.show(title)
            if pictures:
                self.page.screenshot(path=pictures / f"{title}.png")
            assert self.page.locator(".ant-alert-error:visible").all_inner_texts() == []
            for key in DEFINITION.charts.keys() & {key for row in rows for key in row}:
                answer = self.requests[ids[DEFINITION.charts[key].title]].response()
                assert answer.ok, answer.text()
                shown[key] = comparable(_rows(DEFINITION.charts[key], answer.json()["result"][0]))
        return shown


def _rows(chart, result):
    data = result["data"]
    if isinstance(chart, Number):
        return [[row[chart.measure]] for row in data]
    if isinstance(chart, Table):
        return [[row[name] for name in (*chart.columns, *chart.measures)] for row in data]
    return [
        (row[chart.along], result["label_map"][series][-1], value)
        for row in data
        for series, value in row.items()
        if series != chart.along and value is not None
    ]
