"""Start `manyview serve` on a free loopback port, and call it."""

import json
import re
import subprocess
import sys
import threading
from collections import deque
from contextlib import contextmanager
from http.client import HTTPConnection


@contextmanager
def serving(model, *options):
    """Give the port and the process."""
    command = [sys.executable, "-m", "manyview", "serve", *map(str, [model, "--port", 0, *options])]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = next(found[1] for line in process.stderr if (found := re.search(r"127\.0\.0\.1:(\d+)", line)))
            threading.Thread(target=deque, args=(process.stderr, 0), daemon=True).start()
            yield int(port), process
        finally:
            process.terminate()
            process.wait()


class Client:
    """One connection that stays open. It adds less time to a request than the usual HTTP libraries do."""

    def __init__(self, port):
        self._connection = HTTPConnection("127.0.0.1", port, timeout=60)
        self.close = self._connection.close

    def post(self, body):
        self._connection.request("POST", "/score", body, {"Content-Type": "application/json"})
        return json.loads(self._answer())

    def get(self, path):
        self._connection.request("GET", path)
        return self._answer().decode()

    def _answer(self):
        content = (answer := self._connection.getresponse()).read()
        assert answer.status == 200, content
        return content
