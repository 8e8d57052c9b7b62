"""What `bundle` writes, and what it leaves alone. tests/deployment builds and deploys one."""

import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def repository(cli, tmp_path):
    shutil.copytree(ROOT / "examples/site", tmp_path, dirs_exist_ok=True)


def tree(folder="."):
    return {path.as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_it_has_the_checkouts_templates_and_code_with_the_sites_policy_and_rules(cli, aws):
    result = cli("bundle", "out dir", "--rules", "rules")

    assert "cd 'out dir' && sam build && sam deploy" in result.stdout
    written = {name.removeprefix("out dir/"): data for name, data in tree("out dir").items()}
    own = {"policy.yaml", "rules/gpus.py"}
    assert all(written[name] == Path(name).read_bytes() for name in own)
    copies = written.keys() - own - {"bundle.mk", ".gitignore", ".hpc-warden-bundle.json"}
    assert all(written[name] == (ROOT / name).read_bytes() for name in copies)
    needed = [*ROOT.glob("functions/*/*.py"), *ROOT.glob("stacks/*"), *ROOT.glob("layers/core/hpc_warden/**/*.html")]
    assert {"template.yaml", *(path.relative_to(ROOT).as_posix() for path in needed)} <= copies
    assert aws.calls == []


def test_a_second_run_follows_the_site_and_keeps_sams_settings(cli):
    cli("bundle", "out", "--rules", "rules")
    Path("rules/gpus.py").rename("rules/limits.py")
    Path("out/samconfig.toml").write_text("version = 0.1\n# ours\n")
    Path("out/notes.txt").write_text("ours")

    result = cli("bundle", "out", "--rules", "rules", policy="version: 1\n")

    assert result.exit_code == 0
    assert list(tree("out/rules")) == ["out/rules/limits.py"]
    assert [Path("out", name).read_text()[-5:] for name in ("policy.yaml", "samconfig.toml", "notes.txt")] == [
        "n: 1\n",
        "ours\n",
        "ours",
    ]


def test_leaving_the_rules_out_is_refused_while_the_policy_names_one_and_is_otherwise_said(cli):
    cli("bundle", "out", "--rules", "rules")

    refused, allowed = cli("bundle", "out"), cli("bundle", "out", policy="version: 1\n")

    assert (refused.exit_code, "--rules" in refused.stderr) == (2, True)
    assert "now ships none" in allowed.stdout
    assert tree("out/rules") == {}


@pytest.mark.parametrize("name", ["policy.yaml", "template.yaml", "rules/gpus.py", "rules/added.py"])
def test_an_edit_in_the_bundle_is_never_lost_or_shipped_unawares(cli, name):
    cli("bundle", "out", "--rules", "rules")
    Path("out", name).write_text("# edited\n")
    before = tree()

    result = cli("bundle", "out", "--rules", "rules")

    assert (result.exit_code, name in result.stderr, tree()) == (2, True, before)


def test_line_endings_that_git_converted_are_no_edit(cli):
    cli("bundle", "out", "--rules", "rules")
    template = Path("out/template.yaml")
    template.write_bytes(template.read_bytes().replace(b"\n", b"\r\n"))

    assert cli("bundle", "out", "--rules", "rules").exit_code == 0


def test_it_can_be_written_beside_the_policy_and_then_never_touches_that_or_the_rules(cli):
    rules = tree("rules")

    first, second = cli("bundle", ".", "--rules", "rules"), cli("bundle", ".", policy="version: 1\n")

    assert (first.exit_code, second.exit_code, "now ships none" in second.stdout) == (0, 0, True)
    assert (tree("rules"), Path("policy.yaml").read_text()) == (rules, "version: 1\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["out", "--policy", "absent.yaml"], "absent.yaml: No such file"),
        (["out", "--policy", "rules/gpus.py"], "rules/gpus.py:"),
        (["out", "--rules", "tests"], "has no rule"),
        (["rules/out", "--rules", "rules"], "is inside rules"),
        (["policy.yaml/out", "--rules", "rules"], "Not a directory"),
        ([str(ROOT), "--rules", "rules"], "own checkout"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(cli, arguments, cause):
    before = tree()

    result = cli("bundle", *arguments)

    assert (result.exit_code, cause in result.stderr, tree()) == (2, True, before)


def test_a_folder_that_holds_far_more_than_rules_is_refused(cli):
    Path("rules/data.bin").write_bytes(bytes(10 * 2**20))

    assert "more than 1,000 files or 10 MiB" in cli("bundle", "out", "--rules", "rules").stderr


def test_rules_that_were_there_before_the_first_bundle_are_never_removed(cli):
    shutil.copytree("rules", "out/rules")
    before = tree("out/rules")

    cli("bundle", "out", "--rules", "rules"), cli("bundle", "out", policy="version: 1\n")

    assert tree("out/rules") == before


def test_it_names_the_data_files_that_it_ships(cli):
    Path("rules/limits.csv").touch()

    assert "shipped with the rules: limits.csv" in cli("bundle", "out", "--rules", "rules").stdout
