"""Drive Chromium and Firefox through the few actions that the report's tests share."""

import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from itertools import count

import pytest

PATIENCE_SECONDS = 120
_FIREFOX_KEYS = {"Enter": "\ue007", "Tab": "\ue004", "Home": "\ue011", "ArrowRight": "\ue014"}


class Tab:
    """`js` evaluates an expression in the page, and waits if it gives a promise."""

    def texts(self, selector):
        """The text of the elements that can be seen."""
        seen = f"[...document.querySelectorAll({json.dumps(selector)})].filter(one => one.checkVisibility())"
        return self.js(f"{seen}.map(one => one.textContent.replace(/\\s+/g, ' ').trim())")

    def settle(self):
        """Plots are drawn in the frame after they get their size."""
        self.js("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => done(0))))")


class ChromiumTab(Tab):
    """`problems` collects errors, dialogs, breaches of the page's policy, and requests for anything but the page."""

    def __init__(self, browser, downloads):
        self.browser, self.downloads, self.page = browser, downloads, None

    def open(self, path, width=1200, **settings):
        if self.page:
            self.page.context.close()
        page = self.page = self.browser.new_page(viewport={"width": width, "height": 900}, **settings)
        self.problems = problems = []
        page.set_default_timeout(1000 * PATIENCE_SECONDS)
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda sent: sent.url.startswith(("data:", path.as_uri())) or problems.append(sent.url))
        page.goto(path.as_uri())
        if settings.get("java_script_enabled", True):
            self.settle()
        return self

    def js(self, expression):
        return self.page.evaluate(expression)

    def click(self, selector):
        self.page.locator(selector).first.click()
        self.settle()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.settle()

    def download(self, selector):
        with self.page.expect_download() as started:
            self.click(selector)
        started.value.save_as(path := self.downloads / started.value.suggested_filename)
        return path


class FirefoxTab(Tab):
    """Playwright drives only its own build of Firefox, so this speaks WebDriver BiDi to the system's."""

    def __init__(self, socket, downloads):
        self.socket, self.downloads, self.numbers = socket, downloads, count()
        self._ask("session.new", capabilities={})
        self._ask("session.subscribe", events=["log.entryAdded"])

    def _ask(self, method, **params):
        self.socket.send(json.dumps({"id": (number := next(self.numbers)), "method": method, "params": params}))
        while (answer := json.loads(self.socket.recv())).get("id") != number:
            if answer.get("params", {}).get("level") == "error":
                self.problems.append(answer["params"]["text"])
        assert answer["type"] == "success", answer
        return answer["result"]

    def open(self, path, width=1200):
        self.context, self.problems = self._ask("browsingContext.create", type="tab")["context"], []
        self._ask("browsingContext.setViewport", context=self.context, viewport={"width": width, "height": 900})
        self._ask("browsingContext.navigate", context=self.context, url=path.as_uri(), wait="complete")
        self.settle()
        return self

    def js(self, expression):
        as_text = f"Promise.resolve({expression}).then(value => JSON.stringify(value ?? null))"
        answer = self._ask("script.evaluate", expression=as_text, target={"context": self.context}, awaitPromise=True)
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def _act(self, device, actions):
        self._ask(
            "input.performActions", context=self.context, actions=[{"type": device, "id": device, "actions": actions}]
        )
        self.settle()

    def click(self, selector):
        element = f"document.querySelector({json.dumps(selector)})"
        box = self.js(f"({element}.scrollIntoView({{block: 'center'}}), {element}.getBoundingClientRect())")
        middle = {"x": int(box["x"] + box["width"] / 2), "y": int(box["y"] + box["height"] / 2)}
        pressed = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._act("pointer", [{"type": "pointerMove", **middle}, *pressed])

    def press(self, *keys):
        values = [_FIREFOX_KEYS.get(key, key) for key in keys]
        self._act("key", [{"type": kind, "value": value} for value in values for kind in ("keyDown", "keyUp")])

    def download(self, selector):
        for old in self.downloads.glob("*.json"):
            old.unlink()
        self.click(selector)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (done := [path for path in self.downloads.glob("*.json") if path.read_bytes().endswith(b"}\n")]):
            assert time.monotonic() < deadline, "Nothing was saved"
            time.sleep(0.05)
        return done[0]


def _installed(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")


@contextmanager
def chromium(folder):
    program, api = _installed("chromium", "google-chrome"), pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield ChromiumTab(browser, folder)


@contextmanager
def firefox(folder):
    program, websocket = _installed("firefox-esr", "firefox"), pytest.importorskip("websocket")
    (profile := folder / "profile").mkdir()
    preferences = {"browser.download.folderList": 2, "browser.download.dir": str(folder), "media.autoplay.default": 0}
    # With no look-ups, Firefox cannot call its makers.
    preferences["network.dns.disabled"] = True
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in preferences.items())
    (profile / "user.js").write_text("\n".join(lines))
    command = [
        program,
        "--headless",
        "--no-remote",
        "--profile",
        profile,
        "--remote-debugging-port",
        "0",
        "about:blank",
    ]
    log = folder / "firefox.log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not (address := re.search(r"ws://127\.0\.0\.1:\d+(?=\s)", log.read_text())):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            socket = websocket.create_connection(
                f"{address[0]}/session", PATIENCE_SECONDS, suppress_origin=True, http_no_proxy=["127.0.0.1"]
            )
            yield FirefoxTab(socket, folder)
        finally:
            process.terminate()
