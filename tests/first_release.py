"""Release 0.1.0, taken from git, for the tests of an update."""

import io
import os
import subprocess
import sys
import tarfile
import textwrap
from contextlib import contextmanager
from importlib import import_module
from unittest.mock import patch

import msgspec
import pytest

from hpc_warden.runtime import runtime
from tests.template.cloudformation import ROOT

COMMIT = "ef6e160"
# Its packages take this name in place of today's, so that one process can hold both releases.
_ALIAS = "warden_0_1"
_FUNCTIONS = ("tagger", "intake", "sweep", "reconciler", "notifier", "compliance", "slurm_probe")


def checkout(directory):
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this clone lacks release 0.1.0, commit {COMMIT}: run `git fetch --unshallow`")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tree:
        tree.extractall(directory, filter="data")
    return directory


class Release:
    """Its handlers and commands, in this process, where they share the stand-in and its clock."""

    def __init__(self, directory):
        tree, self._packages = checkout(directory / "tree"), directory / "packages"
        self._packages.mkdir()
        for source in (tree / "layers/core/hpc_warden", tree / "cli/hpc_warden_cli", *tree.glob("functions/*/*.py")):
            source.rename(self._packages / source.name.replace("hpc_warden", _ALIAS))
        for module in self._packages.rglob("*.py"):
            module.write_text(module.read_text().replace("hpc_warden", _ALIAS))
        sys.path.append(str(self._packages))

    @contextmanager
    def deployed(self, policy_text=""):
        """Meanwhile the stand-in's stack runs these handlers in place of today's."""
        policy = self._packages / "policy.json"
        parsed = import_module(f"{_ALIAS}.policy_file").parse(textwrap.dedent(policy_text).encode())
        policy.write_bytes(msgspec.json.encode(parsed))
        import_module(f"{_ALIAS}.runtime").runtime.cache_clear()
        import_module(f"{_ALIAS}_tagger").tagger.cache_clear()
        with pytest.MonkeyPatch.context() as modules, patch.dict(os.environ, WARDEN_POLICY=str(policy)):
            for function in _FUNCTIONS:
                modules.setitem(sys.modules, f"hpc_warden_{function}", self.function(function))
            import_module(f"{_ALIAS}_slurm_probe").own.cache_clear()
            yield
        # Looking at the stack meanwhile has given today's runtime the old policy file.
        runtime.cache_clear()

    def function(self, name):
        return import_module(f"{_ALIAS}_{name}")

    @property
    def command(self):
        return import_module(f"{_ALIAS}_cli.main").main
