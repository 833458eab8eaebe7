"""Headless Chromium, driven through a pipe by its DevTools protocol: real keys, pointer, history and printing."""
import base64
import json
import os
import select
import signal
import subprocess
import tempfile
from pathlib import Path

from harness import need, wait_until

OFFLINE = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
           "--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"]


class Browser:
    """Has one tab. `console` is what its pages have said there since open(), errors included."""

    def __init__(self):
        need("chromium")
        self._profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        # Without its cache, Back loads a page anew, as it does for one that has been long out of sight.
        command = ["chromium", *OFFLINE, *(["--no-sandbox"] if os.geteuid() == 0 else []), "--remote-debugging-pipe",
                   "--disable-features=BackForwardCache", "--hide-scrollbars", f"--user-data-dir={self._profile.name}",
                   "about:blank"]
        self._process = subprocess.Popen(["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *command],
                                         stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, cwd="/",
                                         env=os.environ | {"TMPDIR": self._profile.name}, start_new_session=True)
        self._received, self._count, self._session, self._loads, self.console = b"", 0, {}, 0, []

    def __enter__(self):
        tab = wait_until(lambda: [one for one in self.ask("Target.getTargets")["targetInfos"] if one["type"] == "page"])
        self._session = self.ask("Target.attachToTarget", targetId=tab[0]["targetId"], flatten=True)
        for domain in ("Page", "Runtime", "Log"):
            self.ask(f"{domain}.enable")
        self.ask("Emulation.setFocusEmulationEnabled", enabled=True)
        return self

    def __exit__(self, *_):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._profile.cleanup()

    def _next_message(self):
        while b"\0" not in self._received:
            assert select.select([self._process.stdout], [], [], 60)[0], "the browser does not answer"
            more = self._process.stdout.read(1 << 20)
            assert more, "the browser has ended"
            self._received += more
        text, self._received = self._received.split(b"\0", 1)
        message = json.loads(text)
        self._loads += message.get("method") == "Page.loadEventFired"
        if message.get("method") in ("Runtime.consoleAPICalled", "Runtime.exceptionThrown", "Log.entryAdded"):
            self.console.append(json.dumps(message["params"]))
        return message

    def ask(self, method, **parameters):
        self._count += 1
        request = {"id": self._count, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self._next_message()).get("id") != self._count:
            continue
        assert "error" not in message, message
        return message["result"]

    def _load(self, method, **parameters):
        before = self._loads
        self.ask(method, **parameters)
        while self._loads == before:
            self._next_message()

    def open(self, page, width=1280, height=800, theme="light"):
        self.console.clear()
        self.ask("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": theme}])
        self.ask("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        # An address of its own, or the browser would take it for a reload and keep the page's state.
        self._load("Page.navigate", url=f"{Path(page).resolve().as_uri()}?{self._count}")
        return self

    def leave_and_come_back(self):
        history = self.ask("Page.getNavigationHistory")
        self._load("Page.navigate", url="data:text/html,elsewhere")
        self._load("Page.navigateToHistoryEntry", entryId=history["entries"][history["currentIndex"]]["id"])

    def resize(self, width, height=800):
        self.ask("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.value("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def value(self, script):
        answer = self.ask("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, script):
        """The script's value for each element that the selector finds, which it knows as `it`."""
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map(it => {script})")

    def texts(self, selector):
        return self.each(selector, r"it.textContent.replace(/\s+/g, ' ').trim()")

    def box(self, selector, scroll=False):
        """Of the first element, in the window: left, top, right, bottom, width and height."""
        if scroll:
            self.value(f"document.querySelector({json.dumps(selector)}).scrollIntoView({{block: 'center'}})")
        return self.each(selector, "it.getBoundingClientRect().toJSON()")[0]

    def mouse(self, kind, x, y, held=False):
        """`kind` is Moved, Pressed or Released."""
        button = "none" if kind == "Moved" and not held else "left"
        self.ask("Input.dispatchMouseEvent", type=f"mouse{kind}", x=x, y=y, button=button, clickCount=1,
                 buttons=int(held or kind == "Pressed"))

    def click(self, selector):
        box = self.box(selector, scroll=True)
        for kind in ("Pressed", "Released"):
            self.mouse(kind, box["left"] + box["width"] / 2, box["top"] + box["height"] / 2)

    def press(self, *keys, on=None):
        if on:
            self.value(f"document.querySelector({json.dumps(on)}).focus()")
        codes = {"Enter": 13, "ArrowUp": 38, "ArrowDown": 40}  # which the browser's own controls go by
        for key in keys:
            text = "\r" if key == "Enter" else key if len(key) == 1 else ""
            for kind in ("keyDown", "keyUp"):
                self.ask("Input.dispatchKeyEvent", type=kind, key=key, text=text if kind == "keyDown" else "",
                         windowsVirtualKeyCode=codes.get(key, 0))

    def save_picture(self, path):
        Path(path).write_bytes(base64.b64decode(self.ask("Page.captureScreenshot")["data"]))

    def save_pdf(self, path, width_in=8.27, height_in=11.69):
        printed = self.ask("Page.printToPDF", paperWidth=width_in, paperHeight=height_in)
        Path(path).write_bytes(base64.b64decode(printed["data"]))
