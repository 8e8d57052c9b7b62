"""Controllers and static nodes that have no work."""

import time
from types import SimpleNamespace

import pytest

from hpc_warden.model.spend import Usage
from hpc_warden_standin import slurm, slurm_probe
from hpc_warden_standin.slurm_records import number
from tests.stored import stored_findings

HOUR, DAY = 3600, 86400
RULE = "spend.idle"


def idle(found):
    return sorted(each["resource"] for each in found.findings if each["rule"] == RULE)


def endings(stack):
    return {r.finding.resource: r.ending for r in stored_findings(stack.store) if r.finding.rule == RULE}


def utilized(cluster, daily):
    cluster.site.metric("AWS/PCS", "UtilizedCapacity", {"ClusterId": cluster.id}, daily)


def static_cluster(site, clock, **options):
    """A month old, with two static nodes and a login node."""
    cluster = site.pcs("research", size="SMALL", tags={"Owner": "lab"}, **options)
    static, login = cluster.group("static", minimum=2, tags={"Owner": "ml"}), cluster.group("login", minimum=1)
    queue = cluster.queue("batch", [static])
    nodes, _ = static.launch(2), login.launch()
    clock.shift(30 * DAY)
    return SimpleNamespace(cluster=cluster, static=static, queue=queue, nodes=nodes)


@pytest.fixture
def pcs(site, clock):
    return static_cluster(site, clock)


@pytest.mark.parametrize(
    ("daily", "expected"),
    [
        ([0] * 14 + [1], ["research", "static"]),
        ([0] * 13 + [1], ["static"]),
        ([0] * 13, ["static"]),
        ([0, 0, 0, 1], ["static"]),
        ([0, 0, 1], []),
        ([0, None, *[0] * 12], []),
        ([None] * 14 + [0], []),
    ],
)
def test_pcs_is_idle_only_for_as_long_as_its_metric_shows(pcs, as_json, daily, expected):
    utilized(pcs.cluster, daily)

    assert idle(as_json("scan")) == expected


def test_each_says_what_it_would_save_and_recovers_with_a_job(aws, pcs, deploy):
    utilized(pcs.cluster, [0] * 15)
    stack = deploy()
    stack.run(12)

    assert {(f.resource, f.owner, f.usage) for f in stack.findings(RULE)} == {
        ("research", "lab", (Usage("controller", "SMALL"),)),
        ("static", "ml", (Usage("instance", "c7i.xlarge", 2), Usage("node-fee", "c7i.xlarge", 2))),
    }
    assert sum(call.operation == "GetMetricStatistics" for call in aws.calls) == 1
    assert stack.messages() == []

    utilized(pcs.cluster, [1])
    stack.tick(60)
    assert endings(stack) == {"research": "recovered", "static": "recovered"}


def test_a_metric_that_stops_or_is_denied_closes_nothing(aws, pcs, deploy):
    utilized(pcs.cluster, [0] * 15)
    stack = deploy()
    stack.run()
    stack.tick(2 * 24 * 60)
    aws.fail("cloudwatch", "GetMetricStatistics", "AccessDenied")
    stack.tick(60)

    assert endings(stack) == {"research": None, "static": None}


@pytest.mark.parametrize("ending", ["recovered", "deleted"])
def test_a_group_that_loses_its_minimum_or_is_deleted(pcs, deploy, ending):
    utilized(pcs.cluster, [0] * 4)
    stack = deploy()
    stack.run()
    pcs.static.record["scalingConfiguration"]["minInstanceCount"] = 0
    if ending == "deleted":
        pcs.queue.set_groups([])
        pcs.static.delete()
    stack.run()

    assert endings(stack) == {"static": ending}


def test_a_new_group_in_an_idle_cluster_has_its_three_days(pcs, as_json):
    new = pcs.cluster.group("new", minimum=1)
    new.launch()
    pcs.queue.set_groups([pcs.static, new])
    utilized(pcs.cluster, [0] * 4)

    assert idle(as_json("scan")) == ["static"]


def test_nothing_is_saved_on_reserved_nodes(site, pcs, deploy):
    for node in pcs.nodes:
        node.reservation = site.reservation()
    utilized(pcs.cluster, [0] * 4)
    stack = deploy()
    stack.run()

    assert [(f.usage, f.monthly_usd) for f in stack.findings(RULE)] == [((Usage.unpriced("prepaid"),), None)]


def test_without_a_metric_the_stack_goes_by_the_nodes_that_it_has_seen(site, deploy):
    cluster = site.pcs("research")
    cluster.queue("batch", [cpu := cluster.group("cpu")])
    cluster.group("login", minimum=1).launch()
    stack = deploy()
    stack.run()
    stack.tick(14 * 24 * 60 - 60)
    assert endings(stack) == {}

    stack.tick(61)
    assert endings(stack) == {"research": None}

    cpu.launch()
    stack.tick(60)
    assert endings(stack) == {"research": "recovered"}


@pytest.mark.parametrize(
    ("state", "ago", "expected"),
    [("IDLE", 3 * DAY + HOUR, ["static"]), ("IDLE", 3 * DAY - HOUR, []), ("MIXED", 9 * DAY, []), ("IDLE", None, [])],
)
def test_slurm_shows_one_idle_group_in_a_busy_cluster(site, clock, as_json, deploy, state, ago, expected):
    with slurm.served() as server:
        cluster = server.attach(static_cluster(site, clock, rest_port=server.port).cluster)
        slurm_probe.deploy(cluster)
        utilized(cluster, [5] * 14)
        server.node("static-1", "IDLE", last_busy=number(time.time() - 9 * DAY))
        server.node("static-2", state, last_busy=number(ago and time.time() - ago))

        assert idle(as_json("scan", "--slurm")) == expected
        stack = deploy()
        stack.run()
        assert list(endings(stack)) == expected


def running_jobs(pod, daily):
    pod.site.metric("/aws/sagemaker/Clusters", "cluster_running_task_count", {"ClusterId": pod.arn[-12:]}, daily)


@pytest.mark.parametrize(
    ("options", "daily", "expected"),
    [
        ({}, [0, 0, 0, 1], ["workers"]),
        ({"legacy": True}, [0, 0, 0], ["workers"]),
        ({}, [0, 0, 1], []),
        ({}, [0, 0], []),
        ({"eks": True}, [0, 0, 0], []),
    ],
)
def test_hyperpod_workers(site, clock, as_json, options, daily, expected):
    pod = site.hyperpod("train", **options)
    clock.shift(9 * DAY)
    running_jobs(pod, daily)

    assert idle(as_json("scan")) == expected


def test_hyperpod_saves_nothing_inside_a_plan(site, clock, deploy):
    pod = site.hyperpod("train")
    pod.group("planned", TrainingPlanArn=site.training_plan())
    clock.shift(9 * DAY)
    running_jobs(pod, [0] * 4)
    stack = deploy()
    stack.run()

    assert {f.resource: f.usage for f in stack.findings(RULE)} == {
        "workers": (Usage("managed-instance", "ml.p5.48xlarge", 2),),
        "planned": (Usage.unpriced("prepaid"),),
    }


def test_parallelcluster_shows_no_jobs_so_nothing_is_said(site, as_json):
    site.parallelcluster("lab", queues={"batch": {"cpu": {"MinCount": 2}}}).launch(2, age=30 * DAY)

    assert idle(as_json("scan")) == []


def warm(site, age=9 * DAY):
    environment = site.batch.environment("warm")
    environment.record["computeResources"]["minvCpus"] = 4
    (node,) = environment.launch(age=age)
    return environment, site.batch.queue("genomics", [environment]), node


@pytest.mark.parametrize(
    ("age", "job", "expected"),
    [
        (9 * DAY, {"status": "SUCCEEDED", "ago": 3 * DAY + HOUR}, ["warm"]),
        (9 * DAY, {"status": "SUCCEEDED", "age": 8 * DAY, "ago": 3 * DAY - HOUR}, []),
        (9 * DAY, {"status": "RUNNABLE", "age": 8 * DAY}, []),
        (3 * DAY + HOUR, None, ["warm"]),
        (3 * DAY - HOUR, None, []),
    ],
)
def test_a_batch_minimum_goes_by_its_queues_jobs(site, as_json, age, job, expected):
    _, queue, _ = warm(site, age)
    if job:
        queue.job(**job)

    assert idle(as_json("scan")) == expected


@pytest.mark.parametrize(("daily", "expected"), [([0, 0, 0], ["warm"]), ([0, 25, 0], [])])
def test_ecs_shows_that_a_busy_queues_jobs_run_elsewhere(site, as_json, daily, expected):
    environment, queue, _ = warm(site)
    queue.job("SUCCEEDED", ago=HOUR)
    site.metric("AWS/ECS", "CPUReservation", {"ClusterName": environment.ecs_cluster.rpartition("/")[2]}, daily)

    assert idle(as_json("scan")) == expected


def test_a_batch_minimum_recovers_with_a_task(site, deploy):
    _, _, node = warm(site)
    stack = deploy()
    stack.run()
    assert [finding.usage for finding in stack.findings(RULE)] == [(Usage("instance", "c7i.xlarge"),)]

    site.services.ecs.tasks[node] = 1
    stack.tick(60)
    assert endings(stack) == {"warm": "recovered"}
