import textwrap

import pytest

HEADER = "from hpc_warden.site import Problem, rule\n"


@pytest.fixture
def rules(tmp_path):
    """Writes files into a folder of rules, each after the usual import."""
    folder = tmp_path / "rules"
    folder.mkdir()

    def write(**files):
        for name, text in files.items():
            (folder / f"{name}.py").write_text(HEADER + textwrap.dedent(text))
        return str(folder)

    return write
