import pytest

from hpc_warden_standin import events

COMMANDS = [("status",), ("history",), ("pause",), ("resume",), ("undo", "abc"), ("doctor",)]


@pytest.fixture
def healthy(operated, site):
    cluster = site.pcs("research", slurm="26.05")
    cluster.queue("batch", [cluster.group("cpu")])
    stack = operated(duties=["tags"])
    stack.run()
    return stack


def test_a_healthy_stack_is_fine(healthy, ask, cli):
    status = ask("status")
    assert (status.code, status.duties, status.stale, status.unread) == (0, ["tags"], False, [])
    assert [each["cluster"] for each in status.clusters] == ["research"]
    assert "1 cluster: 1 unverified\n  findings  0 critical, 0 warning" in cli("status").stdout


def test_findings_set_the_exit_code(operated, drifted, ask):
    operated(drifted.policy, duties=[]).run()
    status = ask("status")
    assert (status.code, "mappings.drift" in [finding["rule"] for finding in status.findings]) == (1, True)
    assert ask("status", "--fail-on", "critical").code == 0


@pytest.mark.parametrize(("minutes", "code"), [(4, 0), (6, 3)])
def test_a_stale_sweep_is_not_fine(healthy, ask, cli, minutes, code):
    healthy.wait(minutes * 60)
    assert ask("status").code == code
    assert ("1 part could not be read" in cli("status").stdout) == bool(code)


def test_a_stack_that_has_never_run_is_not_fine(operated, cli):
    operated()
    result = cli("status", "--fail-on", "never")
    assert (result.exit_code, "never run" in result.stdout) == (3, True)


def test_something_unread_is_not_fine(healthy, aws, ask):
    aws.fail("pcs", "ListQueues", "AccessDeniedException")
    healthy.run()
    status = ask("status")
    assert (status.code, status.stale, [gap["section"] for gap in status.unread]) == (3, False, ["queues"])


@pytest.mark.parametrize("command", COMMANDS)
def test_a_missing_stack_or_an_aws_error_is_one_line(site, aws, cli, command):
    site.stack("other")
    results = [cli(*command), cli(*command, "--stack", "other")]
    aws.fail("cloudformation", "DescribeStacks", "AccessDenied")
    results.append(cli(*command))
    assert [(r.exit_code, r.stdout, r.stderr.count("\n")) for r in results] == [(2, "", 1), (2, "", 1), (3, "", 1)]
    assert "no stack 'hpc-warden'" in results[0].stderr


@pytest.mark.parametrize("command", COMMANDS[:-1])
def test_a_table_that_is_denied_is_one_line(operated, aws, cli, command):
    operated()
    aws.fail("dynamodb", "*", "AccessDeniedException")
    result = cli(*command)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (3, "", 1)


def test_history_is_newest_first_and_can_be_narrowed(operated, site, ask, cli):
    site.pcs("first", tags={"Owner": "a"}).group("cpu")
    stack = operated("tags: {Owner: }")
    stack.run(2)
    site.pcs("second", tags={"Owner": "b"}).group("cpu")
    stack.run(2)
    assert [change["cluster"] for change in ask("history").changes] == ["second", "first"]
    assert [change["cluster"] for change in ask("history", "--cluster", "f*").changes] == ["first"]
    assert ask("history", "--limit", "1").omitted == 1
    assert "Owner=b" in cli("history").stdout


def test_a_pause_stops_changes_and_not_findings(operated, drifted, cli, ask):
    stack = operated(drifted.policy + "\ntags: {Owner: }")
    cli("pause", "--reason", "upgrade \x1b[2J[red]")
    stack.run(3)
    assert (stack.estate_writes, len(stack.findings("mappings.drift"))) == ([], 1)
    assert "upgrade \ufffd[2J[red]" in cli("status").stdout
    assert ask("resume").pause is None
    stack.run(3)
    assert drifted.queue.groups == ["new"]


def test_a_pause_ends_by_itself(operated, drifted, cli, ask):
    stack = operated(drifted.policy)
    cli("pause", "--for", "1h")
    stack.tick(58)
    assert (stack.estate_writes, ask("status").pause["until"][:16]) == ([], "2027-01-04T13:00")
    stack.run(2)
    assert (drifted.queue.groups, ask("status").pause) == (["new"], None)


def test_a_pause_stops_the_tagger_within_a_minute(operated, drifted, site, cli):
    stack = operated("tags: {Owner: }")

    def launched():
        (node,) = drifted.old.launch()
        stack.put(events.instance_state(node, "running"))
        return node

    assert "Owner" in site.tags(launched().id)
    cli("pause")
    stack.wait(61)
    missed = launched()
    assert "Owner" not in site.tags(missed.id)
    cli("resume")
    stack.run()
    assert "Owner" in site.tags(missed.id)
    assert "Owner" in site.tags(launched().id)


def test_a_local_pause_stops_apply(drifted, cli, as_json):
    cli("pause", "--local", "--reason", "audit")
    assert [change["reason"] for change in as_json("apply", "--yes", policy=drifted.policy).changes] == [
        "paused: audit"
    ]
    cli("resume", "--local")
    cli("apply", "--yes")
    assert drifted.queue.groups == ["new"]


def test_naming_a_journal_never_pauses_the_stack(healthy, cli, ask, tmp_path):
    assert cli("pause", "--journal", "other.db").exit_code == 0
    assert (ask("status").pause, (tmp_path / "other.db").exists()) == (None, True)


@pytest.mark.parametrize(
    "bad", [("--for", "2"), ("--for", "0h"), ("--for", "99999d"), ("--reason", "x" * 501), ("--local", "--stack", "a")]
)
def test_a_bad_pause_is_refused_before_any_call(aws, cli, bad):
    assert (cli("pause", *bad).exit_code, aws.calls) == (2, [])
