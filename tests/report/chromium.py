"""Drives headless Chromium over its DevTools pipe, which takes no port and no driver."""

import base64
import json
import os
import signal
import socket
import subprocess
from contextlib import contextmanager
from itertools import count

_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--remote-debugging-pipe"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
_KEY_CODES = {"Enter": 13, "Tab": 9, "ArrowDown": 40}


class Tab:
    def __init__(self, pipe):
        self._pipe, self._buffer, self._ids, self._session, self.events = pipe, b"", count(1), {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def _receive(self):
        while b"\0" not in self._buffer:
            chunk = self._pipe.recv(1 << 20)
            assert chunk, "Chromium has exited"
            self._buffer += chunk
        text, _, self._buffer = self._buffer.partition(b"\0")
        if "method" in (message := json.loads(text)):
            self.events.append(message)
        return message

    def call(self, method, **params):
        id_ = next(self._ids)
        self._pipe.sendall(
            json.dumps({"id": id_, "method": method, "params": params, **self._session}).encode() + b"\0"
        )
        while (reply := self._receive()).get("id") != id_:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def heard(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, address, *, width=1280, height=900, scheme="light", scripts=True):
        """Loads it afresh, even if only its fragment differs from the last."""
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.go_to("about:blank")
        self.go_to(address)

    def _navigating(self, method, **params):
        self.events.clear()
        self.call(method, **params)
        while not self._has_arrived():
            self._receive()

    def _has_arrived(self):
        was_kept = any(each["type"] == "BackForwardCacheRestore" for each in self.heard("Page.frameNavigated"))
        if was_kept or self.heard("Page.loadEventFired"):
            return True
        # A page that is loading may rewrite its own address.
        return self.heard("Page.navigatedWithinDocument") and not self.heard("Page.frameNavigated")

    def go_to(self, address):
        self._navigating("Page.navigate", url=address)

    def reload(self):
        self._navigating("Page.reload")

    def go(self, steps):
        """Back, or forward."""
        history = self.call("Page.getNavigationHistory")
        self._navigating(
            "Page.navigateToHistoryEntry", entryId=history["entries"][history["currentIndex"] + steps]["id"]
        )

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def wait_for(self, condition):
        """Scrolling takes some frames."""
        return self.evaluate(f"""(async () => {{
            for (let frame = 0; frame < 300 && !({condition}); frame++) await new Promise(requestAnimationFrame);
            return {condition};
        }})()""")

    def pdf(self):
        return base64.b64decode(self.call("Page.printToPDF")["data"])

    def texts(self, selector):
        """Of the elements that are shown."""
        shown = f"[...document.querySelectorAll({json.dumps(selector)})].filter(e => e.checkVisibility())"
        return self.evaluate(f"{shown}.map(e => e.textContent.trim())")

    def in_sight(self, selector):
        """The texts of the elements that are on the screen, and that nothing covers or clips."""
        return self.evaluate(f"""[...document.querySelectorAll({json.dumps(selector)})].filter(e => {{
            const box = e.getClientRects()[0];
            return box && e.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
        }}).map(e => e.textContent.trim())""")

    def press(self, selector, words=""):
        """Focuses the first element that has the words, and presses Enter."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        self.evaluate(f"{found}.find(e => e.textContent.includes({json.dumps(words)})).focus()")
        self.key("Enter", text="\r")

    def choose(self, section, name, value):
        self.evaluate(f"""{{
            const select = document.querySelector('#{section} [name={name}]');
            select.value = {json.dumps(value)};
            select.dispatchEvent(new Event('input', {{bubbles: true}}));
        }}""")

    def key(self, name, **text):
        key = {"key": name, "windowsVirtualKeyCode": _KEY_CODES.get(name, 0)}
        self.call("Input.dispatchKeyEvent", type="keyDown", **key, **text)
        self.call("Input.dispatchKeyEvent", type="keyUp", **key)

    def type(self, text):
        for character in text:
            self.key(character, text=character)


@contextmanager
def chromium(program, profile):
    ours, theirs = socket.socketpair()
    ours.settimeout(120)
    flags = [*_FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
    # Chromium reads commands from descriptor 3 and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&0 </dev/null', "sh", program, *flags]
    with ours, subprocess.Popen(command, stdin=theirs, stderr=subprocess.DEVNULL, start_new_session=True) as process:
        theirs.close()
        try:
            yield Tab(ours)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
