"""`plan` and `apply` count tag changes, and show every other change that would be made."""

import shlex

import pytest

from hpc_warden_cli.tables.folding import FEW
from tests.terminal.screen import commands, prose, too_wide

MANY = FEW + 2
POLICY = "tags: {Owner: {overwrite: true}}\nclusters: [{queues: {batch: [new]}}]\nlimits: {changes_per_hour: 500}"


@pytest.fixture(autouse=True)
def labs(site, cli, monkeypatch):
    """Each needs a queue changed, and three resources tagged, of which one has another owner."""
    monkeypatch.setenv("COLUMNS", "80")
    for number in range(MANY):
        lab = site.pcs(f"lab-{number:02}", tags={"Owner": f"team-{number % 2}"})
        lab.queue("batch", [lab.group("old", tags={"Owner": "nobody"})])
        lab.group("new")


def test_apply_asks_about_every_queue_and_counts_the_tags(aws, cli):
    asked = cli("apply", policy=POLICY, input="n\n").stderr

    assert (too_wide(asked, 80), aws.writes, f"Make {4 * MANY} changes?" in asked) == ([], [], True)
    for number in range(MANY):
        assert f"planned mappings lab-{number:02}/batch (pcs, 123456789012, us-east-1) old -> new" in prose(asked)
    assert f"planned {3 * MANY} changes in {MANY} clusters" in prose(asked)
    assert f"Owner on {3 * MANY} resources, replacing another value on {MANY}: team-0 and team-1" in prose(asked)


def test_the_command_for_the_rest_plans_the_same_and_changes_nothing(aws, cli):
    given = ["--only", "tags", "--local", "--journal", "my file.db"]

    asked = cli("apply", *given, policy=POLICY, input="n\n").stderr

    (words,) = (shlex.split(each)[1:] for each in commands(asked))
    assert words == ["plan", *given, "--verbose"]
    assert (cli(*words).stdout.count("Owner=team-"), aws.writes) == (3 * MANY, [])


def test_each_change_that_failed_is_shown_with_its_reason(aws, cli):
    aws.fail("pcs", "TagResource", "AccessDeniedException", times=2)

    result = cli("apply", "--yes", "--only", "tags", policy=POLICY)

    assert (result.exit_code, result.stdout.count("AccessDeniedException")) == (1, 2)
    assert f"applied {3 * MANY - 2} changes" in prose(result.stdout)
    assert (result.stderr.count("tags failed"), result.stderr.count("tags applied")) == (2, 0)


def test_held_changes_are_counted_and_give_their_reason(cli):
    cli("pause", "--local", "--reason", "deadline week")

    text = prose(cli("plan", policy=POLICY).stdout)

    assert (text.count("old -> new"), "held 2 more: `hpc-warden plan --verbose`" in text) == (FEW, True)
    assert "deadline week" in text.partition(f"held {3 * MANY} changes in {MANY} clusters")[2]
