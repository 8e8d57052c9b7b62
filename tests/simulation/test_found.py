"""What the simulation has found, each cut down to its cause and run through botocore and the whole stand-in."""

import pytest
from botocore.exceptions import ClientError

from hpc_warden_standin import events
from tests.stored import stored_findings

DRIFT = "clusters: [{queues: {batch: [new]}}]\n"


@pytest.fixture
def cluster(site):
    cluster = site.pcs("research")
    cluster.group("new")
    cluster.old = cluster.group("old")
    cluster.batch = cluster.queue("batch", [cluster.old])
    return cluster


def kinds(stack):
    return [(message.attributes["rule"], message.attributes["kind"]) for message in stack.messages()]


def a_day_after_the_notice(deploy):
    stack = deploy("versions: {stop_idle_fleets_after: 2026-12-31}")
    stack.run()
    stack.wait(86400)
    return stack


def test_writes_whose_replies_were_lost_count_towards_a_fight(aws, cluster, deploy):
    stack = deploy(DRIFT)
    aws.fail("pcs", "UpdateQueue", "InternalServerException", applied=True)

    for _ in range(5):
        stack.run(2)
        cluster.batch.set_groups([cluster.old])

    assert len({call.params["clientToken"] for call in stack.estate_writes}) == 3
    assert ("guard.fight", "opened") in kinds(stack)


def test_a_change_is_settled_when_its_cluster_is_deleted_before_a_read_confirms_it(cluster, deploy):
    stack = deploy(DRIFT)
    stack.run()

    cluster.delete()
    stack.tick()

    assert [entry.change.state for entry in stack.store.history()] == ["failed"]


def test_a_fleet_stop_whose_retry_meets_its_own_effect_is_journalled_and_charged(aws, site, deploy):
    legacy = site.parallelcluster("legacy", version="3.11.1")
    stack = a_day_after_the_notice(deploy)
    aws.fail("dynamodb", "UpdateItem", "InternalServerError", applied=True, times=1)

    stack.run(2)

    [entry] = stack.store.history()
    assert (legacy.fleet, entry.change.state, stack.store.spent(entry.at)) == ("STOP_REQUESTED", "applied", 1)


@pytest.mark.parametrize("failing", [True, False])
def test_a_stale_read_just_after_the_news_does_not_reverse_it(cluster, deploy, failing):
    earlier, later = ("ACTIVE", "UPDATE_FAILED") if failing else ("UPDATE_FAILED", "ACTIVE")
    stack = deploy()
    for status in (earlier, later):
        cluster.old.set_status(status)
        stack.run()
    told = kinds(stack)

    cluster.old.set_status(earlier)
    stack.wait(45)
    stack.put(events.pcs_call(cluster.old, "UpdateComputeNodeGroup"))
    cluster.old.set_status(later)
    stack.run(2)

    assert kinds(stack) == told != []


def test_a_real_recovery_just_after_the_failure_is_announced_within_two_minutes(cluster, deploy):
    cluster.old.set_status("UPDATE_FAILED")
    stack = deploy()
    stack.run()

    cluster.old.set_status("ACTIVE")
    stack.wait(45)
    stack.put(events.pcs_call(cluster.old, "UpdateComputeNodeGroup"))
    stack.tick()

    assert kinds(stack) == [("health.failed", "opened"), ("health.failed", "closed")]


def test_a_change_that_keeps_meeting_server_errors_is_announced(aws, cluster, deploy):
    stack = deploy(DRIFT)
    aws.fail("pcs", "UpdateQueue", "InternalServerException")

    for _ in range(16):
        stack.tick()

    assert [each for each in kinds(stack) if each[1] != "change"] == [("guard.change-failed", "opened")]


def test_a_stack_that_is_retried_between_two_reads_has_no_new_cause(site, deploy):
    legacy = site.parallelcluster("legacy")
    legacy.fail("Failed to mount EFS", "UPDATE_FAILED")
    stack = deploy()
    stack.run()

    described = dict(legacy.stack.record)
    legacy.set_status("UPDATE_IN_PROGRESS", "User Initiated")
    legacy.stack.record.update(described)
    stack.run()

    assert kinds(stack) == [("health.failed", "opened")]


def test_a_stack_that_is_repaired_between_two_reads_has_no_new_cause(site, deploy):
    legacy = site.parallelcluster("legacy")
    legacy.fail("Failed to mount EFS", "UPDATE_FAILED")
    stack = deploy()
    stack.run()

    described = dict(legacy.stack.record)
    legacy.update_config(legacy.config)
    legacy.stack.record.update(described)
    stack.run()

    assert kinds(stack) == [("health.failed", "opened")]


def test_a_fleet_is_not_idle_for_three_hours_after_ec2_takes_its_last_node(site, deploy):
    legacy = site.parallelcluster("legacy", version="3.11.1")
    [node] = legacy.launch(age=86400, spot=True)
    stack = a_day_after_the_notice(deploy)
    node.terminate("Server.SpotInstanceTermination")
    stack.run()

    fleets = []
    for minutes in (160, 30):
        stack.wait(minutes * 60)
        stack.run()
        fleets.append(legacy.fleet)

    assert fleets == ["RUNNING", "STOP_REQUESTED"]


def test_a_tag_change_that_is_refused_halfway_is_not_journalled_as_never_made(aws, site, deploy):
    full = {f"extra-{number}": "x" for number in range(49)}
    group = site.pcs("research", tags={"Owner": "lab"}).group("cpu", tags=full | {"hpc-warden:inherited": "aaaaa"})
    stack = deploy("tags: {Owner: }")
    aws.fail("pcs", "TagResource", "AccessDeniedException")

    stack.run()

    assert group.tags == full
    assert [entry.refused for entry in stack.store.history()] == [False]


def test_a_stopped_head_node_is_not_told_again_as_a_dead_daemon_while_ec2_cannot_be_read(aws, site, deploy):
    legacy, stack = site.parallelcluster("legacy"), deploy(duties=[])
    legacy.head.stop()
    legacy.silence_alarms()
    stack.run()
    aws.fail("ec2", "DescribeInstances", "UnauthorizedOperation")

    stack.run()

    assert [finding.rule for finding in stack.findings("health")] == ["health.head-node"]


def test_the_note_on_ecs_clusters_has_not_recovered_when_its_key_leaves_the_policy(site, deploy):
    site.batch.environment("spot", tags={"Owner": "lab"})
    stack = deploy("tags: {Owner: }", duties=[])
    stack.run()
    [note] = [finding for finding in stack.findings("tags.missing") if "ECS" in finding.summary]
    stack.redeploy("tags: {Project: {required: false}}", duties=[])

    stack.run()

    assert [each.ending for each in stored_findings(stack.store) if each.finding.id == note.id] == ["unchecked"]


def test_a_page_is_closed_although_its_sending_went_unrecorded_and_the_failure_ended_at_once(
    aws, site, deploy, just_before
):
    site.pcs("research")
    stack = deploy(duties=[])
    stack.run()
    aws.fail("pcs", "ListQueues", "AccessDeniedException")
    stack.run(2)
    just_before(lambda call: call.operation == "Publish", lambda: aws.fail("dynamodb", "*", "AccessDeniedException"))
    stack.wait(5 * 60 + 5)
    with pytest.raises(ClientError):
        stack.invoke("notifier")
    aws.heal()

    stack.tick(1.5)

    assert kinds(stack) == [("coverage.unread", "opened"), ("coverage.unread", "closed")]
    assert len({message.facts["Incident"].split()[0] for message in stack.messages()}) == 1


def test_an_error_that_a_group_keeps_after_it_has_recovered_is_not_stored_for_quiet_passes(cluster, deploy):
    cluster.old.record["errorInfo"] = [{"code": "", "message": "Cannot fetch https://svc:hunter22@repo.example/x"}]
    stack = deploy()

    stack.run(2)

    recalled = [stack.store.past(each.target, 0).recalled for each in stack.store.schedules()]
    stored = b"".join(bytes(value) for each in recalled if each for _, value in each.values.values())
    assert (b'"new"' in stored, b"hunter22" in stored) == (True, False)
