"""Estates that are too large, or too slow, for one pass."""

import os
import time
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpc_warden.model.memory import Occurrence
from hpc_warden.platforms.batch import hosts
from hpc_warden.reading import READ_SECONDS
from hpc_warden.rules.job_tallies import MOST_KEPT_SINGLY, condensed
from hpc_warden_standin import events
from hpc_warden_standin.calls import Fault
from tests.stored import stored_findings, stored_overviews

HOUR = 3600
NO_CAPACITY = "CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY - None."
WRONG = {"nodes": 8, "ranges": ["0:2", "5:"]}


@pytest.fixture
def queues(site):
    environment = site.batch.environment("spot")
    return lambda count: [site.batch.queue(f"queue{n:03}", [environment]) for n in range(count)]


def throttle(aws, queue):
    class OfOneQueue(Fault):
        def strikes(self, call):
            return call.params.get("jobQueue") == queue.arn

    throttling = aws.fail("batch", "ListJobs", "TooManyRequestsException")
    aws.gateway.faults[-1] = OfOneQueue(**vars(throttling))


def jobs(queue, count, status="FAILED", **options):
    return [queue.job(status, **options) for _ in range(count)]


def resources(stack, rule):
    return sorted(finding.resource for finding in stack.findings(rule))


def endings(stack, rule):
    records = (record for record in stored_findings(stack.store) if record.finding.rule == rule)
    return {record.finding.resource: record.ending for record in records}


def rows(site, prefix):
    pages = site.client("dynamodb").get_paginator("scan").paginate(TableName=os.environ["WARDEN_TABLE"])
    return [row["body"]["S"] for page in pages for row in page["Items"] if row["sk"]["S"].startswith(prefix)]


def calls_of_a_pass(aws, stack, operation):
    before = len(aws.calls)
    stack.run()
    return sum(call.operation == operation for call in aws.calls[before:])


def test_queues_take_turns_and_each_is_judged_when_its_turn_comes(queues, deploy, slow):
    first, middle, last = (every := queues(60))[0], every[30], every[-1]
    blocked = [queue.job("RUNNABLE", reason=NO_CAPACITY) for queue in (first, middle, last)]
    jobs(last, 5)
    slow["ListJobs"] = 7
    stack = deploy()

    stack.run()
    at_first = resources(stack, "health.jobs-stuck")
    stack.run(3)
    opened = resources(stack, "health.jobs-stuck"), resources(stack, "health.jobs-failed")
    blocked[1].record["status"] = "RUNNING"
    stack.run(5)

    assert at_first == [first.name]
    assert opened == ([first.name, middle.name, last.name], [last.name])
    assert endings(stack, "health.jobs-stuck") == {first.name: None, middle.name: "recovered", last.name: None}
    assert "the pass had used its time, after" in stack.findings("coverage.unread")[0].summary


def test_one_throttled_queue_keeps_its_findings_and_holds_up_no_other(aws, queues, deploy):
    throttled, other, *_ = queues(30)
    troubled = []
    for queue in (throttled, other):
        jobs(queue, 5, ago=5 * HOUR)
        troubled += [queue.job("RUNNABLE", reason=NO_CAPACITY), queue.job("SUBMITTED", age=2 * HOUR)]
        troubled.append(queue.job("RUNNING", age=40 * 24 * HOUR))
    stack = deploy()
    stack.run()
    before = [(finding.rule, finding.resource) for finding in stack.findings()]

    throttle(aws, throttled)
    for job in troubled:
        job.record["status"] = "SUCCEEDED"
    stack.tick(65)

    after = [(finding.rule, finding.resource) for finding in stack.findings()]
    assert len(before) == 8
    assert sorted(after) == sorted([("coverage.unread", "batch"), *(e for e in before if e[1] == throttled.name)])


def test_scan_reports_the_other_queues_beside_a_throttled_one(aws, queues, as_json):
    throttled, *_, other = queues(30)
    jobs(other, 5), other.job("RUNNABLE", reason=NO_CAPACITY)
    throttle(aws, throttled)

    result = as_json("scan")

    assert {("health.jobs-failed", other.name), ("health.jobs-stuck", other.name)} < set(result.rules)
    assert {"waiting-jobs", "failed-jobs"} <= {gap["section"] for gap in result.unread}


def test_an_endless_listing_of_failures_goes_on_and_starves_no_other_queue(aws, queues, deploy, slow):
    endless, other = queues(2)
    jobs(endless, 300, ago=24 * HOUR), jobs(endless, 5), jobs(other, 15)
    aws.switches.largest_page, slow["ListJobs"] = 10, 4
    stack = deploy()

    stack.run()
    at_first = resources(stack, "health.jobs-failed")
    stack.run(2)

    assert at_first == [other.name]
    assert resources(stack, "health.jobs-failed") == [endless.name, other.name]
    assert "at least 5 jobs failed" in stack.findings("health.jobs-failed")[0].summary


def test_a_backlog_that_is_partly_read_is_told_and_is_not_called_recovered(aws, queues, deploy, slow):
    [queue] = queues(1)
    jobs(queue, 150, "RUNNABLE", age=60), queue.job("RUNNABLE", reason=NO_CAPACITY), jobs(queue, 150, "RUNNABLE")
    aws.switches.largest_page, slow["ListJobs"] = 10, 6
    stack = deploy()

    stack.run(7)

    [finding] = stack.findings("health.jobs-stuck")
    assert "At least" in finding.summary
    assert [message.gist for message in stack.messages() if "jobs" in message.gist] == [
        f"WARNING: batch/{queue.name}: health.jobs-stuck"
    ]


@pytest.mark.parametrize(("count", "words"), [(119, ": 119 jobs waiting"), (121, ": At least 120 jobs waiting")])
def test_more_waiting_jobs_than_are_listed_are_at_least_so_many(queues, as_json, monkeypatch, count, words):
    monkeypatch.setattr("hpc_warden.platforms.batch.backlogs.MOST_JOBS", 120)
    jobs(queues(1)[0], count, "RUNNABLE", reason=NO_CAPACITY)

    assert words in as_json("scan").findings[0]["summary"]


def test_a_quiet_queue_takes_one_call_whatever_its_history(aws, queues, deploy):
    _, worked = queues(2)
    jobs(worked, 150, "SUCCEEDED", ago=24 * HOUR), jobs(worked, 150, ago=24 * HOUR)
    stack = deploy()
    stack.run()

    assert [calls_of_a_pass(aws, stack, "ListJobs") for _ in range(8)] == [2] * 8


@pytest.mark.parametrize("newer", [0, 150])
@pytest.mark.parametrize("status", ["SUBMITTED", "PENDING", "RUNNABLE", "STARTING", "RUNNING"])
def test_an_old_job_that_fails_is_seen_by_the_next_pass(queues, deploy, status, newer):
    [queue] = queues(1)
    jobs(queue, 150, "SUCCEEDED", ago=24 * HOUR), jobs(queue, newer, "SUCCEEDED", ago=60)
    job, stack = queue.job(status, age=HOUR / 2), deploy("notifications: {failed_jobs: {at_least: 1}}")
    stack.run(2)

    job.record |= {"status": "FAILED", "stoppedAt": int(time.time() * 1000)}
    stack.run()

    assert [finding.details.jobs for finding in stack.findings("health.jobs-failed")] == [(job.id,)]


def test_a_flood_of_failures_is_stored_as_counts_and_a_sample(site, queues, deploy):
    [queue] = queues(1)
    for n in range(1500):
        queue.job(ago=10 * n)
    jobs(queue, 300, isCancelled=True), jobs(queue, 6, exit_code=2)
    stack = deploy()

    stack.run(2)
    first = {finding.size: finding.summary for finding in stack.findings()}
    stack.put(*map(events.job_state, jobs(queue, 40)))
    stack.run(2)
    later, stored = sorted(stack.findings(), key=lambda finding: finding.size)[-1], rows(site, "occurrence#")
    stack.tick(6 * 60)

    assert sorted(first) == [6, 1500] and "at least 1,500 jobs failed" in first[1500]
    assert (later.size, len(later.details.jobs)) == (1540, 20)
    assert len(stored) == 202
    assert (stack.findings(), rows(site, "occurrence#")) == ([], [])


def test_scan_counts_a_flood_of_failures(queues, as_json):
    jobs(queues(1)[0], 1200)

    [finding] = as_json("scan").findings

    assert "1,200 jobs failed" in finding["summary"]
    assert (len(finding["details"]["jobs"]), finding["details"]["omitted"]) == (20, 1180)


@pytest.mark.parametrize(("end", "count"), [({"status": "FAILED"}, "700"), ({"isCancelled": True}, None)])
def test_a_flood_of_one_arrays_tasks_is_one_row_and_counts_once(site, queues, deploy, end, count):
    array, stack = queues(1)[0].array({"FAILED": 700, "RUNNING": 1}, exit_code=137), deploy()
    stack.put(*map(events.job_state, array.children[:600]))
    [running], stored = stack.findings(), rows(site, "occurrence#")

    array.record |= end | {"stoppedAt": array.record["createdAt"]}
    stack.run()

    assert "at least 600 jobs failed" in running.summary and "exit code 137" in running.summary
    assert (running.details.jobs, len(stored)) == ((array.id,), 1)
    assert [finding.summary.split()[2] for finding in stack.findings()] == ([count] if count else [])


@pytest.fixture
def revisions(aws, site, slow):
    """A round through these takes four passes."""
    aws.switches.largest_page, slow["DescribeJobDefinitions"] = 10, 5

    def register(count, name="step", **options):
        return [site.batch.definition(name, **options) for _ in range(count)]

    return register


def test_job_definitions_are_read_over_several_passes_and_starve_nothing(aws, site, queues, deploy, revisions):
    [queue], mounted = queues(1), site.storage.efs()
    queue.job("RUNNABLE", reason=NO_CAPACITY)
    site.storage.mount_in_jobs(revisions(1, "early", **WRONG)[0], mounted)
    revisions(1, "mended", **WRONG), revisions(400), revisions(1, "late", **WRONG), revisions(1, "mended")
    stack = deploy()

    began = time.monotonic()
    stack.run()
    took, at_first = time.monotonic() - began, sorted((each.rule, each.resource) for each in stack.findings())
    stack.run(3)
    after_a_round = sorted((each.rule, each.resource) for each in stack.findings())

    assert took < READ_SECONDS
    assert at_first == [("coverage.unread", "batch"), ("health.jobs-stuck", queue.name), ("jobs.multinode", "early")]
    assert after_a_round == [("health.jobs-stuck", queue.name), ("jobs.multinode", "early"), ("jobs.multinode", "late")]
    assert calls_of_a_pass(aws, stack, "DescribeJobDefinitions") == 0


def test_a_definition_recovers_or_goes_although_no_pass_lists_them_all(queues, deploy, revisions):
    queues(1), revisions(1, "wrong", **WRONG), revisions(1, "mended", **WRONG), revisions(400)
    [removed], stack = revisions(1, "removed", **WRONG), deploy()
    stack.run(4)
    told = stack.messages()

    removed["status"] = "INACTIVE"
    revisions(1, "mended", nodes=8)
    stack.tick(61)

    assert endings(stack, "jobs.multinode") == {"wrong": None, "mended": "recovered", "removed": "deleted"}
    assert (stack.findings("coverage"), stack.messages()[len(told) :]) == ([], [])


def test_one_name_with_too_many_revisions_is_judged_by_its_newest(queues, deploy, revisions):
    queues(1), revisions(400, "solver", nodes=8), revisions(1, "solver", **WRONG)
    stack = deploy()

    stack.run(7)

    assert resources(stack, "jobs.multinode") == ["solver"]


def test_an_account_with_only_definitions_is_not_gone_while_they_are_being_read(deploy, revisions):
    revisions(400), revisions(1, "late", **WRONG)
    stack = deploy()

    stack.run(5)
    stack.tick(61)

    assert endings(stack, "jobs.multinode") == {"late": None}


def test_hyperpods_nodes_are_judged_page_by_page(aws, site, deploy, slow):
    cluster = site.hyperpod("training", groups={"workers": 59})
    first, last = cluster.nodes["workers"][0], cluster.nodes["workers"][-1]
    cluster.set_node(first, "Failure", "Its GPU fell off the bus."), cluster.set_node(last, "Failure", "It is too hot.")
    aws.switches.largest_page, slow["ListClusterNodes"] = 10, 50
    stack = deploy()

    def named_after(passes):
        stack.run(passes)
        return [set(finding.details.nodes) for finding in stack.findings("health.nodes")]

    seen = [named_after(1), named_after(3)]
    cluster.set_node(first, "Running")
    seen.append(named_after(3))
    cluster.set_node(last, "Running")
    seen.append(named_after(3))

    assert seen == [[{first}], [{first, last}], [{last}], []]
    assert [each.gist.split(":")[0] for each in stack.messages() if "nodes" in each.gist] == ["WARNING", "RECOVERED"]


def test_an_endless_listing_of_waste_starves_no_other(aws, site, deploy, slow):
    site.batch.environment("spot").launch(200)
    aws.switches.largest_page, slow["DescribeInstances"] = 5, 10
    stack = deploy()

    stack.run()

    [account] = (each for each in stored_overviews(stack.store) if each.target.is_account)
    assert list(account.unread) == [f"{site.region} leftover-nodes"]


@given(st.lists(st.integers(0, 30), min_size=1, max_size=12), st.sampled_from([600, 6 * HOUR]))
@settings(max_examples=30)
def test_a_tally_counts_each_job_once_however_often_it_is_read(batches, overlap):
    """A log is read with ten minutes of overlap, and Batch lists every failure again."""
    failed, kept = [], ()
    for number, size in enumerate([MOST_KEPT_SINGLY + 1, *batches]):
        now = HOUR + 300 * number
        for at in (now - 300 * n / size for n in range(size)):
            failed.append(Occurrence(id=f"job {at}", kind="job", at=at, resource="queue", cause="", subject=f"{at}"))
        known = {each.id: each for each in (*kept, *(job for job in failed if now - job.at <= overlap))}
        kept = condensed(list(known.values()), now)

        assert [each.count for each in kept] == [len(failed)]


def test_instances_with_no_auto_scaling_tag_are_placed_from_one_look_at_each_host(site, deploy):
    nodes = site.batch.environment("spot", tags={"Owner": "lab"}).launch(50)
    stack = deploy("tags: {Owner: }")

    with patch.object(hosts, "Host", wraps=hosts.Host) as made:
        stack.put(*map(events.instance_state, nodes))

    assert {site.tags(node.id).get("Owner") for node in nodes} == {"lab"}
    assert made.call_count == len(nodes)


def test_the_rows_of_a_thousand_queues_fit_the_table(site, deploy):
    environments = [site.batch.environment(f"{n}".rjust(128, "e")) for n in range(3)]
    for n in range(1000):
        site.batch.queue(f"{n}".rjust(128, "q"), environments, status="UPDATING" if n < 900 else "VALID")
    stack = deploy()

    stack.run()
    stack.invoke("compliance")

    [overview] = (each for each in stored_overviews(stack.store) if each.target.platform == "batch")
    assert len(overview.queues) + overview.undrawn_queues == 1000
    assert {queue.state for queue in overview.queues} == {"changing"}
    assert max(map(len, rows(site, ""))) < 300_000
    pages = (call.params["Body"] for call in stack.aws.calls if call.operation == "PutObject")
    assert any(f"Not drawn: {overview.undrawn_queues} more job queues." in str(page) for page in pages)
