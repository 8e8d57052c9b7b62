"""What the simulation has found in findings and messages, each cut down to its cause."""

import pytest

from hpc_warden.store import ended
from tests.stored import stored_findings


def told(stack, rule):
    return [message.attributes["kind"] for message in stack.messages() if message.attributes["rule"] == rule]


def endings(stack, finding):
    return [record.ending for record in stored_findings(stack.store) if record.finding.id == finding.id]


@pytest.mark.parametrize("interruption", ["update", "pause"])
def test_a_fight_is_told_once_although_another_guard_holds_its_change_for_a_while(site, operated, cli, interruption):
    group = site.pcs("research", tags={"Owner": "lab"}).group("cpu")
    stack = operated("tags: {Owner: }")
    for _ in range(4):
        stack.run(2)
        group.tags.clear()
    assert told(stack, "guard.fight") == ["opened"]

    if interruption == "update":
        group.set_status("UPDATING")
    else:
        assert cli("pause", "--for", "8m").exit_code == 0
    stack.run()
    group.set_status("ACTIVE")
    stack.run(3)

    assert told(stack, "guard.fight") == ["opened"]
    assert len(stack.findings("guard.fight")) == 1


def test_the_note_on_ecs_clusters_has_not_recovered_when_the_one_that_it_names_is_deleted(site, deploy):
    spot = site.batch.environment("spot", tags={"Owner": "lab"})
    site.batch.environment("unowned")
    stack = deploy("tags: {Owner: }", duties=[])
    stack.run()
    [note] = [finding for finding in stack.findings("tags.missing") if "ECS" in finding.summary]

    spot.delete()
    stack.run()

    assert endings(stack, note) == ["unchecked"]


def test_the_note_on_ecs_clusters_has_not_recovered_when_there_is_no_longer_a_value_to_give(site, deploy):
    spot = site.batch.environment("spot", tags={"CostCenter": "10001"})
    stack = deploy("tags: {CostCenter: {pattern: '[0-9]{5}'}}", duties=[])
    stack.run()
    [note] = [finding for finding in stack.findings("tags.missing") if "ECS" in finding.summary]

    spot.tags["CostCenter"] = "unset"
    stack.run()

    assert endings(stack, note) == ["unchecked"]


def test_apply_reports_a_failed_change_when_its_cluster_is_deleted_meanwhile(site, cli, just_before):
    cluster = site.pcs("research", tags={"Owner": "lab"})
    policy = f"tags: {{Owner: }}\nclusters: [{{images: {{cpu: {cluster.group('cpu').image}}}}}]"
    just_before(lambda call: call.operation == "TagResource", cluster.delete)

    result = cli("apply", "--yes", "--only", "tags", policy=policy)

    assert "cpu: tags failed" in result.output


def test_a_gap_that_is_told_just_as_it_ends_is_kept_although_the_pass_then_fails(aws, site, deploy, just_before):
    site.pcs("research")
    stack = deploy(duties=[])
    stack.run()
    aws.fail("pcs", "ListQueues", "AccessDeniedException")
    stack.run(2)
    aws.heal()

    def closes_it(call):
        return call.operation == "PutItem" and "recovered" in str(call.params)

    just_before(lambda call: call.operation == "ListQueues", lambda: stack.invoke("notifier"))
    just_before(closes_it, lambda: aws.fail("dynamodb", "BatchWriteItem", "AccessDeniedException", times=1))
    stack.tick(5.1)
    stack.run()

    assert told(stack, "coverage.unread") == ["opened", "closed"]
    assert [each.finding.rule for each in ended.since(stack.store, 0, records=[])] == ["coverage.unread"]
