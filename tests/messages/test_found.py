"""What the simulation's storms and routes led to, each cut down to its cause."""

import time

import pytest

from hpc_warden.store import ended
from tests.messages.test_outages import cluster_named, pass_over


def test_a_failure_that_was_told_with_an_outage_is_kept_however_soon_it_ends(aws, site, watching):
    site.hyperpod("first"), site.parallelcluster("second")
    stack = watching()
    aws.fail("sagemaker", "DescribeCluster", "AccessDeniedException")
    stack.run(2)
    aws.fail("cloudwatch", "DescribeAlarms", "AccessDenied")
    stack.run()

    aws.heal()
    stack.run()

    assert [subject.split(": ")[1] for subject in stack.subjects()] == ["2 clusters"] * 2
    kept = ended.since(stack.store, time.time() - 3600, [])
    assert {each.finding.cluster for each in kept} == {"first", "second"}


def test_the_end_of_one_finding_of_an_outage_is_not_worded_as_a_failure_while_another_flaps(site, watching, deregister):
    image = site.pcs_image("25.11")
    steady, flapping = (site.pcs(name).group("cpu", image=image) for name in ("steady", "flapping"))
    stack = watching()
    restore = deregister(image)
    stack.run()
    for each in (site.pcs_image("25.11"), image):
        flapping.record["amiId"] = each
        stack.run()
    stack.run(4)
    told = len(stack.messages())

    restore()
    stack.run(12)

    update, end = stack.messages()[told:]
    assert "This is over, for steady/cpu" in update.body
    assert (steady.image, end.attributes["kind"]) == (image, "closed")


def test_a_pager_that_no_longer_matches_still_hears_the_end_of_its_page(site, watching):
    topic = site.client("sns").create_topic(Name="oncall")["TopicArn"]
    cluster = site.parallelcluster("lab", tags={"Owner": "ml"})
    stack = watching(f"notifications: {{routes: [{{match: {{owner: ml}}, to: '{topic}', pager: true}}]}}")
    cluster.set_alarm("Disk")
    stack.run()
    cluster.stack.tags["Owner"] = "physics"
    stack.run()

    cluster.head.stop(), cluster.silence_alarms()
    stack.run(2)

    assert [message.facts["Incident"].split()[-1] for message in stack.messages(topic)] == ["open", "ended"]


def test_an_outage_ends_without_waiting_for_a_flapping_failure_that_was_never_part_of_it(aws, site, watching):
    site.hyperpod("flapping"), site.parallelcluster("steady")
    stack = watching()
    aws.fail("sagemaker", "DescribeCluster", "AccessDeniedException")
    stack.run(4)
    aws.heal()
    stack.run(24)
    told = len(stack.messages())

    aws.fail("sagemaker", "DescribeCluster", "AccessDeniedException", times=1)
    aws.fail("cloudwatch", "DescribeAlarms", "AccessDenied")
    stack.run(4)
    aws.heal()
    stack.run(8)

    assert stack.kinds()[told:] == ["opened", "closed"]
    assert [subject.split(": ")[1] for subject in stack.subjects()[told:]] == ["steady"] * 2


def test_a_failure_that_only_a_receipt_shows_as_told_ends_with_its_outage(site, watching, monkeypatch):
    clusters = [site.pcs(f"c{number}") for number in range(5)]
    *first, last = (cluster.group("cpu") for cluster in clusters)
    stack = watching()
    for some in (first, [last]):
        for group in some:
            group.set_status("UPDATE_FAILED", "Bad settings")
        stack.run()
    stack.wait(15 * 60)
    with monkeypatch.context() as patch:
        patch.setattr("hpc_warden.notify.outbox._Round._record", lambda _, rows: rows and 1 / 0)
        with pytest.raises(ZeroDivisionError):
            stack.invoke("notifier")
    assert stack.kinds() == ["opened", "changed"]

    clusters[-1].set_status("UPDATE_FAILED")
    for group in first:
        group.set_status("ACTIVE")
    stack.run(2)
    last.set_status("ACTIVE")
    stack.run(2)

    assert stack.subjects()[-1] == "RECOVERED: 5 clusters: node group cpu failed to update, and 4 more"


def test_two_summaries_that_each_end_in_a_crash_are_not_repeated(site, deploy, just_before, monkeypatch):
    for number in range(8):
        site.batch.environment(f"env{number}").set_status("INVALID", f"CLIENT_ERROR - {'x' * number}")
    stack = deploy(duties=[])

    def crashing_notifier():
        # A summary waits this long for the first pass to end.
        stack.wait(16 * 60)
        with pytest.raises(ZeroDivisionError):
            stack.invoke("notifier")

    with monkeypatch.context() as patch:
        patch.setattr("hpc_warden.notify.outbox._Round._record", lambda _, rows: rows and 1 / 0)
        just_before(
            lambda call: call.operation == "PutItem" and "env4 is INVALID" in str(call.params), crashing_notifier
        )
        with pytest.raises(ZeroDivisionError):
            stack.run()
    stack.run(2)

    assert [message.subject.split(": ")[-1] for message in stack.messages()] == ["4 failures were already there"] * 2


def test_an_outage_stays_open_for_a_failure_that_its_clusters_own_failure_has_silenced(site, watching):
    clusters = [site.pcs(f"c{number}") for number in range(4)]
    *others, silenced = groups = [cluster.group("cpu") for cluster in clusters]
    stack = watching()
    for group in groups:
        group.set_status("UPDATE_FAILED", "Bad settings")
    stack.run()
    incident = stack.messages()[0].facts["Incident"].split()[0]

    clusters[-1].set_status("UPDATE_FAILED")
    for group in others:
        group.set_status("ACTIVE")
    stack.run(6)
    silenced.set_status("ACTIVE")
    stack.run(2)

    said = [message.facts["Incident"].split() for message in stack.messages()]
    assert [words[-1] for words in said if words[0] == incident] == ["open", "open", "ended"]


def test_an_outage_of_one_cluster_and_its_account_names_both(aws, site, watching):
    site.pcs("research")
    stack = watching()

    aws.fail("pcs", "*", "AccessDeniedException")
    stack.run(5)

    assert stack.subjects() == ["WARNING: research and 1 account: hpc-warden cannot read them"]


def test_an_outage_has_its_end_told_although_a_crash_and_a_failed_cluster_came_between(site, watching, monkeypatch):
    cluster = site.pcs("research")
    groups = [cluster.group(f"cpu{number}") for number in range(4)]
    stack = watching()
    for group in groups:
        group.set_status("UPDATE_FAILED", "Bad settings")
    stack.wait(120)
    with monkeypatch.context() as patch:
        patch.setattr("hpc_warden.notify.outbox._Round._record", lambda _, rows: rows and 1 / 0)
        with pytest.raises(ZeroDivisionError):
            pass_over(stack, cluster_named(stack, "research"))
    cluster.set_status("UPDATE_FAILED")
    stack.wait(120)
    pass_over(stack, cluster_named(stack, "research"))

    for group in groups:
        group.set_status("ACTIVE")
    stack.run(2)

    assert stack.subjects()[-1] == "RECOVERED: research: node group cpu0 failed to update, and 3 more"
