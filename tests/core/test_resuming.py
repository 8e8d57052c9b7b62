"""A read that does not fit in one pass goes on in the next."""

import time
from operator import attrgetter

import boto3
import pytest

import hpc_warden_standin as standin
from hpc_warden.aws.access import Access
from hpc_warden.aws.operations import Camel, Listing
from hpc_warden.model import Target
from hpc_warden.model.snapshot import Fact, FactState, Snapshot
from hpc_warden.policy import Policy
from hpc_warden.reading import READ_SECONDS, Depth, Reading
from hpc_warden.resuming import in_turn, listed


class Named(Camel):
    name: str


CLUSTERS = Listing("pcs", "ListClusters", "clusters", Named)
NAMES, LATER = Fact("names", []), Fact("later", [])
EVERY_NAME = [f"cluster{n}" for n in range(7)]


@pytest.fixture
def passes(aws, site, monkeypatch):
    """Each call takes a third of a pass's time, and a little more."""
    for name in EVERY_NAME:
        site.pcs(name)
    own = Access(boto3.Session(), standin.ACCOUNT, standin.REGION, "aws").own
    monkeypatch.setattr("time.monotonic", lambda: len(aws.calls) * (READ_SECONDS / 3 + 1))
    bookmarks = {}

    def one(read):
        nonlocal bookmarks
        snapshot = Snapshot(Target.of_account(standin.ACCOUNT), {}, bookmarks)
        read(Reading(own, snapshot, Policy(), time.time(), Depth(timed=True)))
        bookmarks = snapshot.bookmarks.new
        return snapshot

    return one


def names(per_page):
    def read(reading):
        return [each.name for each in listed(reading, CLUSTERS, attrgetter("name"), maxResults=per_page)]

    return lambda reading: reading.read(NAMES, read)


def test_a_long_listing_goes_round_and_is_never_called_whole(passes):
    seen = [passes(names(1)) for _ in range(4)]

    assert [name for snapshot in seen for name in snapshot.value(NAMES)] == (2 * EVERY_NAME)[:12]
    assert {snapshot.state(NAMES) for snapshot in seen} == {FactState.PARTLY_READ}
    assert seen[0].unread == {"names": "the pass had used its time"}


def test_after_one_throttled_page_the_next_pass_is_whole(aws, passes):
    aws.fail("pcs", "ListClusters", "AccessDeniedException", after=1, times=1)

    first, second = passes(names(4)), passes(names(4))

    assert (first.value(NAMES), first.state(NAMES)) == (EVERY_NAME[:4], FactState.PARTLY_READ)
    assert (sorted(second.value(NAMES)), second.state(NAMES), second.bookmarks.new) == (EVERY_NAME, FactState.READ, {})


def test_a_node_is_judged_as_it_is_now_although_an_old_token_shows_it_as_it_was(aws, site, deploy):
    pod = site.hyperpod("pod")
    nodes = site.services.sagemaker.nodes[pod.arn]
    aws.switches.largest_page = 1
    stack = deploy(duties=[])
    stack.run()
    aws.fail("sagemaker", "ListClusterNodes", "AccessDeniedException", after=1)
    stack.run()

    pod.set_node(nodes[-1]["InstanceId"], "Failure", "Lifecycle script failed")
    aws.heal()
    stack.run()

    assert [finding.details.nodes for finding in stack.findings("health.nodes")] == [(nodes[-1]["InstanceId"],)]


def test_a_token_that_is_refused_starts_the_listing_again(aws, passes):
    passes(names(1))
    aws.fail("pcs", "ListClusters", "ValidationException", times=1)

    assert passes(names(1)).value(NAMES) == EVERY_NAME[:2]


def test_retries_stop_at_the_deadline(aws, passes):
    fault = aws.fail("pcs", "ListClusters", "ThrottlingException")

    assert (passes(names(7)).state(NAMES), fault.hits) == (FactState.PARTLY_READ, 3)


def test_items_take_turns_and_one_that_never_ends_is_passed_over(passes):
    def read(reading):
        def ask(name):
            return list(reading.aws.pages(CLUSTERS, maxResults=1 if name == "cluster1" else 7))

        return [name for name in in_turn(reading, EVERY_NAME, str) if reading.attempt(ask, name)]

    seen = [passes(lambda reading: reading.read(NAMES, read)).value(NAMES) for _ in range(4)]

    assert {name for read in seen for name in read} == set(EVERY_NAME) - {"cluster1"}


def test_a_listing_with_a_share_of_the_time_leaves_some_for_the_next_fact(passes):
    def read(reading):
        with reading.sharing_time(0.5):
            names(1)(reading)
        reading.read(LATER, lambda r: list(r.aws.pages(CLUSTERS)))

    snapshot = passes(read)

    assert (len(snapshot.value(NAMES)), snapshot.state(LATER)) == (2, FactState.READ)


def test_clusters_among_more_stacks_than_a_pass_can_list_are_all_found_in_turn(aws, site, deploy, slow):
    for number in range(6):
        site.parallelcluster(f"cluster{number}", version="2.11.9")
    aws.switches.largest_page, stack, found = 2, deploy(), []
    slow["DescribeStacks"] = READ_SECONDS + 1

    for _ in range(3):
        stack.run()
        found.append(sum(not each.target.is_account for each in stack.store.schedules()))

    assert found == [2, 4, 6]
    assert ("parallelcluster", "clusters") in {(gap.platform, gap.section) for gap in stack.report().unread}


def test_nodes_that_take_several_passes_to_list_are_judged_in_turn_and_starve_nothing(aws, site, deploy, slow):
    cluster = site.pcs("research")
    group = cluster.group("cpu", maximum=20)
    for _ in range(6):
        group.launch(age=120)[0].terminate("Client.InstanceInitiatedShutdown")
    aws.switches.largest_page, stack = 2, deploy()
    slow["DescribeInstances"] = READ_SECONDS * 0.9
    stack.run(3)

    [target] = [each.target for each in stack.store.schedules() if not each.target.is_account]
    assert len(stack.store.past(target, time.time()).occurrences) == 6
    assert [gap.section for gap in stack.report().unread if gap.cluster == "research"] == ["nodes"]


def test_a_log_that_takes_several_passes_to_read_is_judged_as_it_is_read(aws, site, deploy, slow):
    cluster = site.pcs("research")
    cluster.queue("batch", [cluster.group("cpu")])
    for job in range(16):
        cluster.log_job(job, "batch", ago=7200 - 60 * job)
    aws.switches.largest_page, stack, sizes = 6, deploy(), []
    slow["FilterLogEvents"] = READ_SECONDS + 1

    for _ in range(3):
        stack.run()
        sizes += [finding.size for finding in stack.findings("health.jobs-failed")]

    assert sizes == [6, 11, 16]
