import shutil

import pytest

from tests.report import estates
from tests.report.chromium import chromium


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with chromium(program, tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture(scope="module")
def messy_file(tmp_path_factory):
    return estates.written(tmp_path_factory.mktemp("messy"), estates.messy())


@pytest.fixture
def messy(messy_file):
    return messy_file.as_uri()
