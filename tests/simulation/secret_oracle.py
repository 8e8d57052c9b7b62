"""Looks for the secret in all that hpc-warden stores, sends and logs."""

import re
import zlib
from base64 import b64decode

from tests.simulation.cloud import kind_of
from tests.simulation.faults import SECRET
from tests.simulation.oracle import Oracle


class SecretOracle(Oracle):
    def attempted(self, attempt, _):
        self.check(kind_of(attempt), repr(attempt.params))
        for packed in re.findall(r'"(eJ[A-Za-z0-9+/]{20,}=*)"', repr(attempt.params)):
            self.check("a compressed row", zlib.decompress(b64decode(packed)).decode())

    def logged(self, record):
        self.check("a log line", repr(vars(record)))

    def check(self, where, text):
        if (at := text.find(SECRET)) >= 0:
            self._cloud.violated("secret leaked", f"{where}: {text[max(0, at - 80) : at + 20]}")
