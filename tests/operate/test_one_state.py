"""`plan`, `apply` and `undo` beside a deployed stack."""

import time
from types import SimpleNamespace

import pytest

from hpc_warden.engine.execute import BUSY
from hpc_warden.model import Target
from hpc_warden_standin import ACCOUNT, REGION
from tests.stored import stored_holds

HUB, FAR = "999988887777", "eu-west-1"


@pytest.fixture
def roll(site):
    cluster, old, new = site.pcs("research"), site.pcs_image(), site.pcs_image()
    first, second = (cluster.group(name, image=old) for name in ("cpu", "gpu"))
    cluster.queue("batch", [first, second])
    policy = f"clusters: [{{images: {{'*': {new}}}}}]"
    return SimpleNamespace(first=first, second=second, old=old, new=new, policy=policy)


def states(result):
    return [(change["state"], change["reason"]) for change in result.changes]


def test_apply_does_not_put_back_an_ami_that_was_undone_and_is_stopped_by_the_pause(operated, roll, cli, ask, as_json):
    stack = operated(roll.policy)
    stack.run(2)
    (change,) = ask("history").changes
    cli("undo", change["id"], "--yes")
    cli("pause", "--reason", "bad AMI")

    paused = as_json("apply", "--yes", policy=roll.policy)
    cli("resume")
    resumed = as_json("apply", "--yes")

    assert (roll.first.image, roll.second.image) == (roll.old, roll.old)
    assert set(states(paused)) == {("held", "paused: bad AMI")}
    assert {state for state, _ in states(resumed)} == {"held"}
    assert f"`hpc-warden resume --change {change['id']}` releases it" in resumed.changes[0]["reason"]


def test_what_apply_does_is_in_the_stacks_history_and_budget(operated, drifted, site, as_json, ask, tmp_path):
    other = site.pcs("other")
    queue = other.queue("batch", [other.group("old")])
    other.group("new")
    limit = "limits: {changes_per_hour: 1}\n"
    stack = operated(limit + "clusters: [{match: {name: other}, queues: {batch: [new]}}]")

    as_json("apply", "--yes", policy=limit + drifted.policy)
    stack.run(2)

    assert [(each["cluster"], each["state"]) for each in ask("history").changes] == [("research", "applied")]
    assert queue.groups == ["old"]
    assert not (tmp_path / "journal.db").exists()


def test_the_stack_judges_an_ami_that_apply_rolled_under_another_policy(operated, roll, as_json):
    stack = operated("")
    stack.run()
    as_json("apply", "--yes", policy=roll.policy)
    for _ in range(3):
        (node,) = roll.first.launch()
        stack.tick(10)
        node.terminate("Client.InstanceInitiatedShutdown")
    stack.run()
    roll.first.record["amiId"] = roll.old
    stack.tick(3 * 24 * 60)

    result = as_json("apply", "--yes")

    assert {reason for _, reason in states(result)} == {
        f"the roll is stopped, because nodes of cpu failed to boot on {roll.new}; "
        "approve another AMI, or have a node of that group survive on this one"
    }


@pytest.mark.parametrize(("options", "applied"), [((), False), (("--journal", "own.db"), False), (("--local",), True)])
def test_only_local_goes_round_the_pause(operated, drifted, cli, options, applied):
    operated(duties=[])
    cli("pause")

    cli("apply", "--yes", *options, policy=drifted.policy)

    assert drifted.queue.groups == (["new"] if applied else ["old"])


def test_plan_writes_nothing_to_the_stacks_table(aws, operated, drifted, as_json):
    operated(duties=[])
    before = len(aws.writes)

    assert states(as_json("plan", policy=drifted.policy)) == [("planned", "")]
    assert aws.writes[before:] == []


def test_a_stack_of_another_name_is_found(operated, drifted, site, cli, as_json):
    record = operated(duties=[]).record
    site.stack("prod-warden", outputs=record.outputs, parameters=record.parameters)
    record.set_status("DELETE_COMPLETE")
    cli("pause", "--stack", "prod-warden")

    assert states(as_json("apply", "--yes", policy=drifted.policy)) == [("held", "paused")]


def test_narrowing_to_another_region_does_not_lose_the_stack(aws, operated, cli, as_json):
    cluster = aws.site(region=FAR).pcs("far")
    cluster.queue("batch", [cluster.group("old")])
    cluster.group("new")
    operated(duties=[])
    cli("pause")

    result = as_json("apply", "--yes", "--region", FAR, policy="clusters: [{queues: {batch: [new]}}]")

    assert states(result) == [("held", "paused")]


@pytest.mark.parametrize("region", [REGION, FAR], ids=["by its stack", "by its role"])
def test_in_a_spoke_every_change_is_held_with_where_to_run_it(aws, drifted, as_json, cli, region):
    aws.site(region=region).spoke(hub_account=HUB, hub_region="us-west-2")

    result = as_json("apply", "--yes", policy=drifted.policy)
    refused = cli("undo", "abc", "--yes")

    assert (drifted.queue.groups, result.code, refused.exit_code) == (["old"], 3, 3)
    assert result.changes[0]["state"] == "held"
    for text in (result.changes[0]["reason"], refused.stderr):
        assert f"run this in account {HUB}" in text and "--local" in text


def test_an_account_of_another_hub_is_held_and_one_of_ours_is_not(aws, operated, as_json):
    queues = {}
    for account, hub in (("111122223333", ACCOUNT), ("444455556666", HUB)):
        site = aws.site(account=account)
        site.spoke(hub_account=hub, hub_region=REGION)
        cluster = site.pcs("research")
        cluster.group("new")
        queues[account] = cluster.queue("batch", [cluster.group("old")])
    operated(duties=[])

    as_json("apply", "--yes", policy=f"accounts: {list(queues)}\nclusters: [{{queues: {{batch: [new]}}}}]")

    assert [queue.groups for queue in queues.values()] == [["new"], ["old"]]


@pytest.mark.parametrize(("service", "operation"), [("dynamodb", "*"), ("cloudformation", "DescribeStacks")])
def test_state_that_cannot_be_read_holds_every_change(aws, operated, drifted, as_json, service, operation):
    operated(duties=[])
    aws.fail(service, operation, "AccessDeniedException")

    result = as_json("apply", "--yes", policy=drifted.policy)

    assert (drifted.queue.groups, result.code) == (["old"], 3)
    assert "could not be read" in result.changes[0]["reason"]


def test_with_no_stack_undo_finds_the_local_journal(drifted, as_json, ask, cli):
    as_json("apply", "--yes", policy=drifted.policy)
    (change,) = ask("history", "--local").changes

    assert cli("undo", change["id"], "--yes").exit_code == 0
    assert drifted.queue.groups == ["old"]


def test_a_stack_that_is_asked_for_must_exist(drifted, cli):
    result = cli("apply", "--yes", "--stack", "nope", policy=drifted.policy)

    assert (result.exit_code, drifted.queue.groups) == (2, ["old"])


def is_a_lease(call):
    return call.operation == "GetItem" and call.params["Key"]["sk"]["S"].startswith("changing#")


def test_a_pass_gives_way_to_an_apply_that_changed_the_cluster_after_it_read(operated, roll, cli, just_before):
    """Each would roll a different group first, and neither knows of the other's."""
    stack = operated(f"clusters: [{{images: {{gpu: {roll.new}}}}}]")
    applies = []

    def apply():
        applies.append(cli("apply", "--yes", "--timeout", "0", policy=f"clusters: [{{images: {{cpu: {roll.new}}}}}]"))

    just_before(is_a_lease, apply)

    stack.tick()

    assert (len(applies), roll.first.image, roll.second.image) == (1, roll.new, roll.old)
    assert [change.reason for change in stack.report().changes if change.state == "held"] == [BUSY]


def test_apply_waits_its_turn_while_a_pass_is_writing(operated, drifted, as_json):
    stack = operated(duties=[])
    target = Target(ACCOUNT, REGION, "pcs", "research", drifted.cluster.arn)
    began = time.time()

    with stack.store.lease(f"changing#{target.key}", began, 200):
        result = as_json("apply", "--yes", policy=drifted.policy)

    assert states(result) == [("applied", "")]
    assert stack.store.history()[0].at >= began + 200


def test_undo_does_not_write_while_a_pass_is(operated, drifted, cli, ask):
    stack = operated(drifted.policy)
    stack.run(3)
    (change,) = ask("history").changes
    target = stack.store.history()[0].target

    with stack.store.lease(f"changing#{target.key}", time.time(), 3600):
        result = cli("undo", change["id"], "--yes")

    assert (result.exit_code, drifted.queue.groups, stored_holds(stack.store)) == (1, ["new"], [])
    assert BUSY in result.stderr


def test_a_stack_of_another_name_in_another_region_is_found_by_its_role(aws, drifted, as_json):
    aws.site(region=FAR).spoke(hub_account=HUB, hub_region=FAR, hub_name="prod")

    result = as_json("apply", "--yes", policy=drifted.policy)

    assert (drifted.queue.groups, result.code) == (["old"], 3)
    assert f"run this in account {HUB}, with --stack prod" in result.changes[0]["reason"]


def test_the_usual_role_is_still_found_by_someone_who_may_not_list_roles(aws, drifted, as_json):
    aws.site(region=FAR).spoke(hub_account=HUB, hub_region=FAR)
    aws.fail("iam", "ListRoles", "AccessDenied")

    assert (as_json("apply", "--yes", policy=drifted.policy).code, drifted.queue.groups) == (3, ["old"])


@pytest.mark.parametrize("options", [(), ("--stack", "hpc-warden")])
def test_of_two_stacks_that_manage_the_account_one_must_be_chosen(operated, site, drifted, as_json, options):
    operated(duties=[])
    site.spoke(hub_account=HUB, hub_region=FAR, hub_name="central")

    (change,) = as_json("apply", "--yes", *options, policy=drifted.policy).changes

    assert drifted.queue.groups == (["new"] if options else ["old"])
    assert options or "choose one with --stack" in change["reason"]


def test_a_hold_in_the_local_journal_still_holds_beside_a_stack(operated, roll, cli, ask, as_json):
    """Earlier releases kept every `apply` and its undo there, whatever was deployed."""
    operated(duties=[])
    as_json("apply", "--yes", "--local", policy=roll.policy)
    first = min(ask("history", "--local").changes, key=lambda change: change["at"])
    cli("undo", first["id"], "--yes", "--local")

    held = as_json("apply", "--yes")
    image = roll.first.image
    cli("resume", "--change", first["id"], "--local")
    as_json("apply", "--yes")

    assert (image, roll.first.image) == (roll.old, roll.new)
    assert f"`hpc-warden resume --change {first['id']} --local`" in held.changes[0]["reason"]


def test_a_pass_does_not_fail_a_commands_change_that_has_yet_to_go_out(drifted, operated, cli, just_before):
    stack = operated(drifted.policy, duties=[])
    stack.run()
    seen = []

    def fail_for_a_moment():
        drifted.queue.set_status("UPDATE_FAILED", "Someone else's update")
        stack.run()
        seen.extend(entry.change.state for entry in stack.store.history())
        drifted.queue.set_status("ACTIVE")

    just_before(lambda call: call.operation == "UpdateQueue", fail_for_a_moment)
    cli("apply", "--yes", policy=drifted.policy)

    assert (seen, [entry.change.state for entry in stack.store.history()]) == (["sent"], ["applied"])


def test_writes_by_apply_that_are_reverted_before_any_read_count_towards_a_fight(drifted, operated, cli, just_before):
    stack = operated(drifted.policy, duties=[])
    stack.run()

    for _ in range(3):
        writes = len(stack.aws.writes)

        def is_after_the_write(_, since=writes):
            return any(call.operation == "UpdateQueue" for call in stack.aws.writes[since:])

        just_before(is_after_the_write, lambda: drifted.queue.set_groups([drifted.old]))
        cli("apply", "--yes", policy=drifted.policy)
        stack.run(2)

    assert [entry.change.state for entry in stack.store.history()] == 3 * ["failed"]
    assert "reverted 3 times in a day" in cli("plan").stdout
