"""What `make deploy` and `make demo` need of machines that the tests do not run on."""

import subprocess

import pytest
from packaging.requirements import Requirement

from tests.template.cloudformation import ROOT


def pinned(file, package, system, machine):
    place = {"sys_platform": system, "platform_machine": machine}
    lines = map(Requirement, (ROOT / "requirements" / file).read_text().splitlines())
    (found,) = (each for each in lines if each.name == package and (not each.marker or each.marker.evaluate(place)))
    return next(iter(found.specifier)).version


@pytest.mark.parametrize("file", ["sam.txt", "dev.txt"])
def test_an_intel_mac_alone_keeps_the_last_cryptography_that_has_a_wheel_for_it(file):
    machines = [("darwin", "x86_64"), ("darwin", "arm64"), ("linux", "x86_64"), ("linux", "aarch64")]
    majors = [int(pinned(file, "cryptography", *machine).partition(".")[0]) for machine in machines]
    assert [major < 49 for major in majors] == [True, False, False, False]


@pytest.mark.parametrize(
    ("folder", "goal"), [(".", "deploy"), (".", "deploy-probe"), ("layers/core", "build-CoreLayer")]
)
def test_windows_is_told_the_way_before_anything_is_run(folder, goal):
    command = ["make", "--dry-run", "OS=Windows_NT", goal]
    result = subprocess.run(command, cwd=ROOT / folder, capture_output=True, text=True)
    assert (result.returncode, "under WSL; see docs/deploying.md" in result.stderr) == (2, True)
    assert "wsl --install" in (ROOT / "docs/deploying.md").read_text()
