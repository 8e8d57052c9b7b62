"""Jobs that run far longer than their peers."""

import time

import pytest

from hpc_warden.model.spend import Usage
from hpc_warden_standin import slurm, slurm_probe
from hpc_warden_standin.slurm_records import number
from tests.remedies.commands import faults
from tests.stored import stored_findings

MINUTE, HOUR, DAY = 60, 3600, 86400
RULE = "spend.long-job"
UNLIMITED = {"set": False, "infinite": True, "number": 0}


def too_long(found):
    return [id_ for each in found.findings if each["rule"] == RULE for id_ in each["details"]["jobs"]]


def endings(stack):
    return [record.ending for record in stored_findings(stack.store) if record.finding.rule == RULE]


@pytest.fixture
def queue(site):
    environment = site.batch.environment("cpu")
    queue = site.batch.queue("genomics", [environment], tags={"Owner": "bio"})
    queue.environment = environment
    return queue


def peers(queue, count=3, took=10 * MINUTE, **options):
    return [queue.job("SUCCEEDED", age=HOUR + took, ago=HOUR, **options) for _ in range(count)]


@pytest.mark.parametrize(
    ("age", "count", "took", "fires"),
    [
        (14 * DAY, 3, 10 * MINUTE, True),
        (DAY + HOUR, 3, 10 * MINUTE, True),
        (DAY - HOUR, 3, 10 * MINUTE, False),
        (51 * HOUR, 3, 5 * HOUR, True),
        (49 * HOUR, 3, 5 * HOUR, False),
        (29 * DAY, 2, 10 * MINUTE, False),
        (31 * DAY, 0, 0, True),
        (31 * DAY, 3, 20 * DAY, False),
    ],
)
def test_a_batch_job_is_held_against_its_peers(queue, as_json, age, count, took, fires):
    job = queue.job("RUNNING", age=age)
    peers(queue, count, took)
    peers(queue, name="other")

    assert too_long(as_json("scan")) == [job.id] * fires


def test_a_time_limit_is_its_owners_choice(queue, as_json):
    queue.job("RUNNING", age=14 * DAY, timeout={"attemptDurationSeconds": 20 * DAY})
    peers(queue)

    assert too_long(as_json("scan")) == []


def test_the_time_that_it_waited_does_not_count(queue, as_json):
    queue.job("RUNNING", age=14 * DAY, startedAt=int((time.time() - HOUR) * 1000))
    peers(queue)

    assert too_long(as_json("scan")) == []


def test_an_arrays_straggler_is_held_against_the_other_tasks(queue, as_json):
    array = queue.array({"SUCCEEDED": 5, "RUNNING": 1}, age=14 * DAY, ago=14 * DAY - 10 * MINUTE)

    assert too_long(as_json("scan")) == [array.children[-1].id]


@pytest.mark.parametrize(("tasks", "is_priced"), [(1, True), (2, False)])
def test_it_is_priced_where_it_alone_holds_a_node(site, queue, deploy, tasks, is_priced):
    (node,) = queue.environment.launch(age=15 * DAY)
    site.services.ecs.tasks[node] = tasks
    (host,) = site.services.ecs.instances[queue.environment.ecs_cluster]
    job = queue.job("RUNNING", age=14 * DAY, container={"containerInstanceArn": host})
    peers(queue)
    stack = deploy()
    stack.run()

    (finding,) = stack.findings(RULE)
    since = "2026-12-21 12:00 UTC"
    assert (
        finding.summary
        == f"genomics: job {job.id} has run since {since}, with no time limit. Its peers took about 10 minutes."
    )
    assert (finding.owner, finding.usage == (Usage("instance", "c7i.xlarge"),)) == ("bio", is_priced)
    assert stack.messages() == []


def test_it_stays_when_its_peers_are_forgotten_and_closes_when_it_ends(site, queue, deploy):
    job, others, stack = queue.job("RUNNING", age=14 * DAY), peers(queue), deploy()
    stack.run()
    for each in others:
        del site.services.batch.jobs[each.id]
    stack.tick(60)
    assert endings(stack) == [None]

    job.record["status"] = "SUCCEEDED"
    stack.tick(60)
    assert endings(stack) == ["recovered"]


def test_it_goes_with_its_queue(queue, deploy):
    queue.job("RUNNING", age=40 * DAY)
    stack = deploy()
    stack.run()
    queue.delete()
    stack.tick(60)

    assert endings(stack) == ["deleted"]


def test_calls_are_bounded_and_hourly(aws, queue, deploy):
    for number_ in range(300):
        queue.job("RUNNING", age=14 * DAY, name=f"kind-{number_}")
    deploy().run(3)

    assert sum(call.operation == "DescribeJobs" for call in aws.calls) == 2
    assert sum("JOB_DEFINITION" in repr(call.params) for call in aws.calls if call.operation == "ListJobs") == 10


@pytest.fixture
def server(site):
    with slurm.served() as server:
        cluster = server.attach(site.pcs("research", rest_port=server.port))
        cluster.queue("batch", [cluster.group("cpu")])
        slurm_probe.deploy(cluster)
        times = {"start_time": "2027-01-04T10:00:00", "end_time": "2027-01-04T10:10:00"}
        for id_ in range(1, 4):
            cluster.log_job(id_, "batch", "COMPLETED", **times)
        cluster.log_job(4, "batch", "COMPLETED", start_time="Unknown")
        yield server


@pytest.mark.parametrize(
    ("ago", "members", "fires"),
    [
        (14 * DAY, {}, True),
        (DAY - HOUR, {}, False),
        (14 * DAY, {"time_limit": number(30 * 24 * 60)}, False),
        (14 * DAY, {"user_id": 1001}, False),
        (31 * DAY, {"name": "other"}, True),
    ],
)
def test_a_slurm_job_is_held_against_the_job_log(server, as_json, ago, members, fires):
    server.job(9, "batch", "RUNNING", ago=ago, **{"name": "solve", "user_id": 1000, "time_limit": UNLIMITED} | members)

    assert too_long(as_json("scan", "--slurm")) == ["9"] * fires


def test_the_probe_shows_a_slurm_job_and_its_end(server, deploy):
    server.job(9, "batch", "RUNNING", ago=14 * DAY, name="solve", user_id=1000, time_limit=UNLIMITED)
    stack = deploy()
    stack.run()
    (finding,) = stack.findings(RULE)
    assert "`scancel 9`" in finding.remedy
    assert list(faults(finding.remedy)) == []

    del server.jobs[9]
    stack.run()
    assert endings(stack) == ["recovered"]
