"""An `upgrade` command that is printed reads the same policy, with the same credentials."""

import re
import shlex
from pathlib import Path

import pytest

from tests.upgrade.asking import guide
from tests.upgrade.parallelclusters import MESSY, upgraded, with_storage

GIVEN = ("--policy", "our policy.yaml", "--profile", "lab", "--role", "audit", "--region", "us-east-1")
DEADLINE = "versions: {stop_idle_fleets_after: 2027-03-01}"


@pytest.fixture(autouse=True)
def given(cli, tmp_path, monkeypatch):
    Path("our policy.yaml").write_text(DEADLINE)
    Path("credentials").write_text("[lab]\naws_access_key_id = testing\naws_secret_access_key = testing\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))


def printed(text):
    return re.findall(r"hpc-warden upgrade [^`\n]*", text)


@pytest.mark.parametrize("name", [(), ("train",), ("unheard-of",), ("batch",)])
def test_the_options_are_repeated(site, cli, name):
    site.hyperpod("train")
    site.batch.environment("train", image_type="ECS_AL2")

    result = cli("upgrade", *name, *GIVEN)

    found = printed(result.stdout + result.stderr)
    assert found
    for command in found:
        words = shlex.split(command)
        assert [words[words.index(option) + 1] for option in GIVEN[::2]] == list(GIVEN[1::2])


@pytest.mark.parametrize(("options", "policy"), [(GIVEN, None), ((), DEADLINE)])
def test_a_runbook_is_written_again_from_its_own_folder_under_the_same_policy(site, cli, monkeypatch, options, policy):
    with_storage(site, "lab", "3.14.0", MESSY)
    first = upgraded(cli, "lab", *options, policy=policy)
    [command] = printed(first.runbook)

    monkeypatch.chdir("lab-upgrade")
    second = upgraded(cli, *shlex.split(command)[2:])

    assert "After 2027-03-01" in first.runbook
    assert second.runbook == first.runbook
    assert ("--profile lab" in command) == bool(options)


def test_the_route_from_version_2_names_the_policy_and_the_region(site, cli):
    site.parallelcluster("ancient", version="2.11.9")

    [command] = printed(upgraded(cli, "ancient", *GIVEN).runbook)

    assert shlex.split(command)[-8:] == ["--policy", str(Path("our policy.yaml").absolute()), *GIVEN[2:]]


def test_a_command_for_aws_is_told_its_account_and_not_given_the_profile(site, cli):
    site.hyperpod("train", eks="1.34")

    found = guide(cli, "train", *GIVEN)

    assert "--profile" not in found.command
    assert f"with credentials for account {found.account}\n{found.command}\n" in cli("upgrade", "train").stdout


@pytest.mark.parametrize("command", ["scan", "plan", "apply", "status"])
def test_other_commands_repeat_the_options_too(site, operated, cli, command):
    site.parallelcluster("old", version="3.1.0")
    if command == "status":
        operated().run()

    found = printed(cli(command, *GIVEN).stdout)

    assert found
    for words in map(shlex.split, found):
        assert [words[words.index(option) + 1] for option in GIVEN[::2]] == list(GIVEN[1::2])


def test_check_names_the_policy_for_a_conversion(cli):
    Path("lab.yaml").write_text("{Image: {Os: alinux2}, HeadNode: {}, Scheduling: {SlurmQueues: []}}")

    found = printed(cli("check", "lab.yaml", *GIVEN[:2]).stdout)

    assert found == ["hpc-warden upgrade --config lab.yaml --policy 'our policy.yaml'"]
