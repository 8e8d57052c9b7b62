"""An AMI roll across the estate."""

import time
from types import SimpleNamespace

import pytest

from hpc_warden.actions.images import SetImage
from hpc_warden.engine import staging
from hpc_warden.model.changes import Hold
from hpc_warden.store.records import Pause
from hpc_warden_standin import events
from tests.simulation.dynamodb import DynamoDb

STAGES = """
clusters:
  - {match: {name: dev}, stage: 1, continue: true}
  - {match: {name: test}, stage: 2, continue: true}
"""


def cluster_on(site, name, image, nodes=1, **options):
    cluster = site.pcs(name, tags={"Owner": f"{name}-team"})
    group = cluster.group("cpu", image=image, **options)
    cluster.queue("batch", [group])
    group.launch(nodes, age=9000)
    return SimpleNamespace(name=name, cluster=cluster, group=group)


@pytest.fixture
def estate(site):
    old, new = site.pcs_image(), site.pcs_image()
    # So that neither the names nor the order of discovery gives the stages' order.
    clusters = {name: cluster_on(site, name, old) for name in ("a-prod", "test", "dev")}
    prod, test, dev = clusters.values()
    return SimpleNamespace(old=old, new=new, dev=dev, test=test, prod=prod, all=[dev, test, prod])


def approving(image, staged=True):
    return f"{STAGES if staged else 'clusters:'}\n  - images: {{'*': {image}}}\n"


def on(image, clusters):
    return [each.name for each in clusters if each.group.image == image]


def prove(stack, member):
    member.group.replace_nodes()
    stack.tick(45)
    stack.run(3)


def boot_loop(stack, member):
    for node in member.group.nodes:
        node.terminate()
    for node in member.group.launch(3, age=300):
        node.terminate("Client.InstanceInitiatedShutdown")
    stack.run(2)


def reasons(result):
    return {change["cluster"]: change["reason"] for change in result.changes}


def test_a_bad_ami_stops_in_the_first_stage_and_a_good_one_then_reaches_all_three(site, estate, operated, cli):
    bad, good = estate.new, site.pcs_image()
    stack = operated(approving(bad))
    stack.run(3)
    boot_loop(stack, estate.dev)
    stack.tick(24 * 60)

    (entry,) = stack.store.history()
    (failure, *_) = (message for message in stack.messages() if message.attributes["rule"] == "health.boot-loop")
    assert on(bad, estate.all) == ["dev"]
    assert (failure.attributes["owner"], f"hpc-warden undo {entry.id}" in failure.body) == ("dev-team", True)
    assert {message.attributes["cluster"] for message in stack.messages()} == {"dev"}
    assert cli("undo", entry.id, "--yes").exit_code == 0
    stack.run(3)
    assert on(estate.old, estate.all) == ["dev", "test", "a-prod"]

    estate.dev.group.launch()
    stack.redeploy(approving(good))
    stack.run(3)
    reached = [on(good, estate.all)]
    for member in (estate.dev, estate.test):
        prove(stack, member)
        reached.append(on(good, estate.all))

    assert reached == [["dev"], ["dev", "test"], ["dev", "test", "a-prod"]]
    moved = [each.attributes["owner"] for each in stack.messages() if f"moved cpu to {good}" in each.subject]
    assert moved == ["dev-team", "test-team", "a-prod-team"]


def test_with_no_stages_an_unproven_ami_goes_to_one_group_in_one_cluster(estate, deploy):
    stack = deploy(approving(estate.new, staged=False))

    stack.run(4)
    stack.tick(120)
    (first,) = (each for each in estate.all if each.group.image == estate.new)
    prove(stack, first)

    assert len(on(estate.new, estate.all)) == 3


def test_clusters_that_reach_an_unproven_ami_at_once_do_not_both_get_it(estate, deploy, monkeypatch):
    stack = deploy(approving(estate.new, staged=False), duties=[])
    stack.run(2)
    stack.redeploy(approving(estate.new, staged=False))
    # Each pass sees the estate as it was before any of them wrote.
    seen, read = [], staging.stored_estate
    monkeypatch.setattr(staging, "stored_estate", lambda *given: (seen or seen.append(read(*given)) or seen)[0])

    stack.run()

    assert len(on(estate.new, estate.all)) == 1


def test_a_cluster_that_refuses_the_first_trial_leaves_it_to_another(aws, estate, deploy):
    aws.fail("pcs", "UpdateComputeNodeGroup", "AccessDeniedException", times=1)

    deploy(approving(estate.new, staged=False)).run(2)

    assert len(on(estate.new, estate.all)) == 1


def test_an_update_that_fails_is_not_tried_in_another_cluster(estate, deploy):
    for each in estate.all:
        each.group.fail_next("No such snapshot")
    stack = deploy(approving(estate.new, staged=False))

    stack.run(4)
    stack.tick(2 * 24 * 60)
    stack.run(2)

    assert len(stack.estate_writes) == 1


@pytest.mark.parametrize("deleted", [False, True])
def test_a_bad_verdict_stops_the_ami_everywhere_even_once_its_cluster_is_gone(site, estate, deploy, deleted):
    estate.dev.group.record["amiId"] = estate.new
    if not deleted:
        cluster_on(site, "proof", estate.new)
    stack = deploy(approving(estate.new, staged=False), duties=[])
    boot_loop(stack, estate.dev)
    if deleted:
        estate.dev.cluster.delete()

    stack.redeploy(approving(estate.new, staged=False))
    stack.tick(24 * 60)
    stack.run(3)

    assert stack.estate_writes == []
    assert {each.remedy.partition(",")[0] for each in stack.findings("versions.image")} == {"The roll is stopped"}


def test_an_undo_stops_the_ami_everywhere_until_it_is_released(estate, operated, cli):
    stack = operated(approving(estate.new, staged=False))
    stack.run(3)
    (entry,) = stack.store.history()

    cli("undo", entry.id, "--yes")
    stack.run(4)
    held = on(estate.new, estate.all)
    cli("resume", "--change", entry.id)
    stack.run(2)

    assert (held, len(on(estate.new, estate.all))) == ([], 1)


def test_a_stage_waits_for_the_one_before_although_their_ami_ids_differ(aws, site, deploy):
    far = aws.site(region="eu-west-1")
    dev, prod = cluster_on(site, "dev", site.pcs_image()), cluster_on(far, "prod", far.pcs_image())
    here, there = site.pcs_image(), far.pcs_image()
    stack = deploy(
        f"regions: [us-east-1, eu-west-1]{STAGES}"
        f"  - {{match: {{region: us-east-1}}, images: {{cpu: {here}}}}}\n"
        f"  - {{match: {{region: eu-west-1}}, images: {{cpu: {there}}}}}\n"
    )

    stack.run(4)
    early = prod.group.image
    prove(stack, dev)

    assert (early == there, prod.group.image) == (False, there)


def test_what_an_earlier_policy_proved_does_not_open_the_next_stage(site, estate, deploy):
    stack = deploy(approving(estate.old))
    stack.run(2)
    mine, theirs = estate.new, site.pcs_image()

    stack.redeploy(f"{STAGES}  - {{match: {{name: dev}}, images: {{cpu: {mine}}}}}\n  - images: {{cpu: {theirs}}}")
    stack.run(3)

    assert (on(mine, estate.all), on(theirs, estate.all)) == (["dev"], [])


def test_an_earlier_stage_that_cannot_be_read_holds_the_later_ones(aws, estate, deploy, monkeypatch):
    estate.dev.group.record["amiId"] = estate.new
    estate.dev.group.replace_nodes()
    stack = deploy(approving(estate.new), duties=[])
    stack.tick(45)
    fault = aws.fail("pcs", "ListQueues", "AccessDeniedException")
    monkeypatch.setattr(fault, "strikes", lambda call: call.params.get("clusterIdentifier") == estate.dev.cluster.id)
    stack.run()

    stack.redeploy(approving(estate.new))
    stack.run(3)
    blind = on(estate.new, estate.all)
    monkeypatch.setattr(fault, "strikes", lambda _: False)
    stack.run(3)

    assert (blind, on(estate.new, estate.all)) == (["dev"], ["dev", "test"])


def test_a_cluster_with_nodes_tries_it_before_an_idle_one(site, deploy):
    old, new = site.pcs_image(), site.pcs_image()
    clusters = [cluster_on(site, name, old, nodes=int(name == "busy")) for name in ("a", "busy", "c")]

    deploy(approving(new, staged=False)).run(4)

    assert on(new, clusters) == ["busy"]


def test_a_paused_cluster_does_not_keep_the_first_trial_from_the_others(site, operated, cli):
    old, new = site.pcs_image(), site.pcs_image()
    clusters = [cluster_on(site, name, old, nodes=int(name == "busy")) for name in ("busy", "idle")]
    stack = operated(approving(new, staged=False), duties=[])
    stack.run()
    assert cli("pause", "--cluster", "busy").exit_code == 0

    stack.redeploy(approving(new, staged=False))
    stack.run(3)

    assert on(new, clusters) == ["idle"]


def test_groups_on_capacity_blocks_go_last(site, deploy):
    old, new = site.pcs_image(), site.pcs_image()
    member = cluster_on(site, "research", old, nodes=0)
    block = member.cluster.group("a-gpu", image=old, capacity_block=site.capacity_block())
    block.launch(age=9000)
    member.cluster.queue("gpu", [block])
    stack = deploy(approving(new, staged=False))

    stack.run(4)
    early = member.group.image, block.image
    member.group.launch()
    prove(stack, member)

    assert (early, block.image) == ((new, old), new)


def test_a_roll_that_waits_on_an_idle_group_says_what_would_move_it_on(estate, as_json):
    estate.dev.group.record["amiId"] = estate.new
    estate.dev.group.nodes[0].terminate()

    said = reasons(as_json("plan", policy=approving(estate.new)))["test"]

    assert "stage 1" in said
    assert "dev/cpu" in said
    assert "is idle, so run a job that long on it, in queue batch" in said


def test_plan_shows_the_whole_order(estate, cli, as_json):
    result = as_json("plan", policy=approving(estate.new))
    table = cli("plan").stdout

    order = [(step["stage"], step["cluster"], step["state"]) for step in result.roll]
    assert order == [(1, "dev", "next"), (2, "test", "waiting"), (None, "a-prod", "waiting")]
    assert [change["cluster"] for change in result.changes if change["state"] == "planned"] == ["dev"]
    shown = table.partition("The order of the AMI roll, stage 1")[2]
    assert 0 < shown.index("dev/cpu") < shown.index("test/cpu") < shown.index("a-prod/cpu")


@pytest.mark.parametrize("staged", [False, True])
def test_apply_with_no_stack_keeps_the_same_order(estate, clock, as_json, staged):
    planned = [c["cluster"] for c in as_json("plan", policy=approving(estate.new, staged)).changes if not c["reason"]]

    as_json("apply", "--yes")
    clock.shift(3600)
    as_json("apply", "--yes")
    (first,) = (each for each in estate.all if each.group.image == estate.new)
    first.group.replace_nodes()
    clock.shift(3600)
    as_json("apply", "--yes")

    assert planned == [first.name]
    assert len(on(estate.new, estate.all)) == (2 if staged else 3)


def test_narrowing_a_command_does_not_jump_the_order(estate, as_json):
    result = as_json("apply", "--yes", "--cluster", "a-prod", policy=approving(estate.new))

    assert on(estate.new, estate.all) == []
    assert "may hold an earlier stage" in reasons(result)["a-prod"]


def test_a_narrowed_apply_goes_by_what_the_stack_knows_of_the_other_clusters(estate, operated, as_json):
    estate.dev.group.record["amiId"] = estate.new
    stack = operated(approving(estate.new), duties=[])
    stack.run()
    prove(stack, estate.dev)

    for name in ("a-prod", "test"):
        as_json("apply", "--yes", "--cluster", name, policy=approving(estate.new))

    assert on(estate.new, estate.all) == ["dev", "test"]


@pytest.mark.parametrize("then", ["a narrowed apply", "its cluster is deleted"])
def test_an_undo_holds_at_once_and_outlasts_its_cluster(site, estate, operated, cli, then):
    cluster_on(site, "proof", estate.new)
    stack = operated(approving(estate.new), duties=[])
    stack.run()
    cli("apply", "--yes", "--cluster", "dev", policy=approving(estate.new))
    prove(stack, estate.dev)
    (entry,) = stack.store.history()

    assert cli("undo", entry.id, "--yes").exit_code == 0
    if then == "its cluster is deleted":
        estate.dev.cluster.delete()
        stack.run(2)
    said = cli("apply", "--yes", "--cluster", "test").stdout

    assert estate.test.group.image == estate.old
    assert f"resume --change {entry.id}" in said


def test_a_stack_whose_policy_approves_no_ami_still_tells_apply_of_a_boot_loop(estate, operated, cli):
    stack = operated("version: 1", duties=[])
    stack.run()
    cli("apply", "--yes", policy=approving(estate.new))
    prove(stack, estate.dev)
    stack.wait(2 * 86400)

    boot_loop(stack, estate.dev)
    said = cli("apply", "--yes", "--cluster", "test").stdout

    assert (on(estate.new, estate.all), "failed to boot" in said) == (["dev"], True)


def test_a_boot_loop_in_a_cluster_that_is_outside_the_roll_stops_it_too(site, estate, deploy):
    sandbox = cluster_on(site, "sandbox", estate.new)
    policy = f"clusters: [{{match: {{name: sandbox}}, images: {{}}}}, {{images: {{cpu: {estate.new}}}}}]"
    stack = deploy(policy, duties=[])
    boot_loop(stack, sandbox)

    stack.redeploy(policy)
    stack.run(3)

    assert stack.estate_writes == []


def test_production_is_not_made_the_first_trial_by_a_stage_that_matches_nothing(estate, as_json):
    policy = approving(estate.new).replace("name: dev", "name: dve").replace("name: test", "name: tset")

    result = as_json("plan", policy=policy)

    assert {reason.partition(" to try")[0] for reason in reasons(result).values()} == {"stage 1 has no cluster"}


def test_apply_in_one_account_after_another_starts_no_second_trial(aws, site, clock, as_json):
    old, new, far = site.pcs_image(), site.pcs_image(), aws.site("111122223333")
    for image in (old, new):
        far.services.ec2.records[image], far.services.ec2.tags[image] = site.services.ec2.records[image], {}
    clusters = [cluster_on(site, "here", old), cluster_on(far, "there", old)]
    policy = f"accounts: ['111122223333']\n{approving(new, staged=False)}"

    as_json("apply", "--yes", "--account", "123456789012", policy=policy)
    clock.shift(600)
    result = as_json("apply", "--yes", "--account", "111122223333")

    assert (on(new, clusters), "here/cpu" in reasons(result)["there"]) == (["here"], True)


def test_exempting_an_idle_group_moves_the_roll_on(estate, deploy):
    estate.dev.group.nodes[0].terminate()
    stack = deploy(approving(estate.new))
    stack.run(3)

    stack.redeploy(approving(estate.new) + "exemptions: [{match: {name: dev}, rules: versions.image, reason: Idle}]")
    stack.run(3)

    assert on(estate.new, estate.all) == ["dev", "test"]


def test_an_idle_cluster_of_a_later_stage_that_was_born_on_the_ami_holds_nothing_up(site, estate, deploy):
    cluster_on(site, "new-prod", estate.new, nodes=0)

    deploy(approving(estate.new)).run(3)

    assert on(estate.new, estate.all) == ["dev"]


def test_a_group_leaves_a_bad_ami_when_the_policy_goes_back_although_the_others_are_idle(site, deploy):
    old, bad = site.pcs_image(), site.pcs_image()
    broken, _ = cluster_on(site, "broken", bad), cluster_on(site, "idle", old, nodes=0)
    stack = deploy("version: 1")
    boot_loop(stack, broken)

    stack.redeploy(approving(old, staged=False))
    stack.run(2)

    assert broken.group.image == old


def test_a_listing_of_a_platform_that_is_never_rolled_holds_no_stage(aws, estate, deploy):
    aws.fail("sagemaker", "ListClusters", "AccessDeniedException")
    stack = deploy(approving(estate.new))
    stack.run(3)

    prove(stack, estate.dev)

    assert on(estate.new, estate.all) == ["dev", "test"]


@pytest.fixture
def many(site, monkeypatch):
    """More than a few clusters, the first of which is the first stage."""
    monkeypatch.setattr(staging, "_FEW_CLUSTERS", 3)
    site.services.dynamodb, old = DynamoDb(site.place), site.pcs_image()
    return [cluster_on(site, name, old) for name in ("dev", "a", "b", "c", "d")]


def reads_of_the_roll(stack, step):
    first = len(stack.aws.calls)
    step()
    queries = (call.params for call in stack.aws.calls[first:] if call.operation == "Query")
    return sum(each["ExpressionAttributeValues"].get(":pk") == {"S": "rolls"} for each in queries)


def test_many_clusters_that_wait_share_one_read_and_each_write_has_its_own(site, many, deploy):
    new = site.pcs_image()
    stack = deploy(f"clusters: [{{match: {{name: dev}}, stage: 1, continue: true}}, {{images: {{'*': {new}}}}}]")
    stack.run(4)
    assert (on(new, many), reads_of_the_roll(stack, stack.run)) == (["dev"], 1)

    many[0].group.replace_nodes()
    reads = reads_of_the_roll(stack, lambda: (stack.tick(45), stack.run(2)))

    assert (len(on(new, many)), reads >= 4) == (5, True)


def test_many_clusters_that_wait_for_the_budget_share_one_read(site, many, deploy):
    new = site.pcs_image()
    many[0].cluster.queue("proof", [proof := many[0].cluster.group("proof", image=new)])
    proof.launch(1, age=9000)
    stack = deploy(f"{{limits: {{changes_per_hour: 1}}, clusters: [{{images: {{'*': {new}}}}}]}}")
    stack.run(4)

    assert (len(on(new, many)), reads_of_the_roll(stack, stack.run)) == (1, 1)
    assert {change.reason for change in stack.report().changes if change.state == "held"} == {
        "over the budget of 1 changes an hour"
    }


def test_an_undo_stops_the_roll_although_the_last_read_would_let_it_through(site, many, deploy):
    new = site.pcs_image()
    many[0].cluster.queue("proof", [proof := many[0].cluster.group("proof", image=new)])
    proof.launch(1, age=9000)
    stack = deploy(f"clusters: [{{images: {{'*': {new}}}}}]")
    stack.store.set("pause", Pause(0))
    stack.run(2)

    target = next(each.target for each in stack.store.schedules() if each.target.name == "dev")
    stack.store.hold(target, Hold(f"{SetImage.name} {new}", "0123456789ab", time.time()))
    stack.store.set("pause", None)
    stack.wait(31)
    stack.put(*(events.pcs_call(each.group, "UpdateComputeNodeGroup") for each in many))

    assert on(new, many) == []
    assert sum("the roll is stopped" in change.reason for change in stack.report().changes) >= 4
