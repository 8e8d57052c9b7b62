"""The handlers of release 0.1.0 watch an estate, and then today's take over their table."""

import json
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from hpc_warden.model.changes import DUTIES
from hpc_warden_standin import events, slurm, slurm_probe
from tests.first_release import Release
from tests.messy_estate import FAILURES, HOUR, POLICY, messy_estate

TOO_LARGE = {"container": {"resourceRequirements": [{"type": "VCPU", "value": "512"}]}}
NOTHING = SimpleNamespace(messages=[], events=[])


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("first-release"))


def transitions(aws):
    entries = (entry for call in aws.calls if call.operation == "PutEvents" for entry in call.params["Entries"])
    return [json.loads(entry["Detail"]) for entry in entries if entry["DetailType"] == "hpc-warden Finding"]


@pytest.fixture
def update(aws, release, operated):
    """Runs 0.1.0 until it has told all that it will. `then(passes)` runs today's, and returns what they add."""

    def start(policy="", sent=(), duties=()):
        stack = operated(policy, duties)
        with release.deployed(policy):
            stack.put(*sent)
            stack.run()
            # Long enough for the failures that wait before they are told.
            stack.tick(31)
        known = {finding.id: finding for finding in stack.findings()}
        emails, chats, told = len(stack.messages()), len(stack.messages("WARDEN_CHAT_TOPIC")), len(transitions(aws))
        assert emails == chats == sum(finding.urgent for finding in known.values()) > 0

        def then(passes=2):
            stack.run(passes)
            assert stack.dead_letters == []
            assert len(stack.messages("WARDEN_CHAT_TOPIC")) == len(stack.messages())
            news = [(each["transition"], each["ending"], each["finding"]) for each in transitions(aws)[told:]]
            return SimpleNamespace(
                messages=[message.gist for message in stack.messages()[emails:]],
                events=[(kind, ending, about["summary"]) for kind, ending, about in news if about["id"] in known],
            )

        failures = sorted((each.cluster, each.resource, each.rule) for each in known.values() if each.urgent)
        return SimpleNamespace(stack=stack, known=known, failures=failures, then=then)

    return start


@pytest.mark.parametrize("duties", [(), DUTIES], ids=["observing", "enforcing"])
def test_no_failure_of_a_messy_estate_is_announced_again_or_closed(site, update, duties):
    updated = update(POLICY, messy_estate(site).events, duties)
    # Batch's ECS clusters are no longer tagged, which does not put them right.
    untagged = [finding.summary for finding in updated.known.values() if finding.summary.startswith("ECS cluster")]

    news = updated.then(4)

    assert updated.failures == FAILURES
    assert len(untagged) == (0 if duties else 3)
    assert news.messages == []
    assert sorted(news.events) == [("closed", "unchecked", summary) for summary in sorted(untagged)]


def test_nor_are_the_rarer_failures(aws, site, update):
    lab = site.pcs("lab")
    lab.group("slow", status="CREATING")
    lab.group("unguarded", security_groups=["sg-0123456789abcdef0"])
    lab.group("ending", capacity_block=site.capacity_block(ends_in=20 * HOUR))
    lab.group("limited").log_scaling("LAUNCH_FAILED", "LIMIT_EXCEEDED", ec2_error_code="VcpuLimitExceeded")
    site.client("secretsmanager").delete_secret(SecretId=lab.secret)
    site.pcs("suspended", status="SUSPENDED").group("cpu")
    site.parallelcluster("stillborn").fail("No such subnet", nested=True)
    site.parallelcluster("unwell").set_alarm("Health")
    queue = site.batch.queue("idle", [site.batch.environment("spot")])
    queue.job("RUNNABLE", age=2 * HOUR)
    queue.array({"FAILED": 6})
    pod = site.hyperpod("train", groups={"a": 1, "b": 1}, continuous=True)
    pod.set_status("InService", "The update rolled back")
    pod.set_group("a", SoftwareUpdateStatus="Failed", TrainingPlanStatus="Expired")
    aws.fail("batch", "DescribeJobDefinitions", "AccessDeniedException")
    sent = [events.hyperpod_event(pod, group="a"), events.hyperpod_event(pod, "The script failed", group="b")]

    updated = update(sent=sent)

    assert {rule for _, _, rule in updated.failures} >= {"coverage.unread", "health.stuck", "health.dependency"}
    assert updated.then(3) == NOTHING


@pytest.mark.parametrize("probe_is_redeployed", [False, True])
def test_nor_are_slurms(site, release, update, monkeypatch, probe_is_redeployed):
    with slurm.served() as server:
        cluster = server.attach(site.pcs("research", rest_port=server.port))
        for name in ("cpu", "gpu"):
            cluster.queue(name, [cluster.group(name, maximum=4)])
        slurm_probe.deploy(cluster)
        server.node("cpu-1", "IDLE+DRAIN", "Disk 97% full on cpu-1")
        server.node("cpu-2", "IDLE+NOT_RESPONDING")
        server.node("gpu-1", "IDLE+FAIL", "pcs-healthcheck:faulted/isolate GPU_XID_79 @2027-01-04T01:00:00Z")
        server.partition("gpu", state="DOWN")
        server.job(1, "cpu", "PENDING", "DependencyNeverSatisfied")
        server.job(2, "cpu", "PENDING", "BeginTime", restart_cnt=3)
        server.job(3, "cpu", "OUT_OF_MEMORY")
        updated = update("notifications: {failed_jobs: {at_least: 1}}")
        if not probe_is_redeployed:
            monkeypatch.setattr("hpc_warden_slurm_probe.handler", release.function("slurm_probe").handler)

        assert len(updated.failures) == 7
        assert updated.then(4) == NOTHING


@pytest.mark.parametrize(
    "reason", ["The role lacks...", "\x1b[31mNo role\x1b[0m", "No role .", "No path a\\/b", "x " * 600]
)
def test_a_reason_that_is_now_cleaned_in_another_way_is_no_new_cause(site, update, reason):
    cluster = site.pcs("research")
    failed = cluster.group("gpu")
    cluster.queue("batch", [failed, cluster.group("cpu")])
    failed.set_status("CREATE_FAILED", reason)
    site.batch.environment("spot").set_status("INVALID", reason)

    assert update().then() == NOTHING


def test_why_a_rollback_failed_is_no_new_cause(site, update):
    cluster = site.parallelcluster("lab")
    cluster.fail("The signal was a failure", "UPDATE_ROLLBACK_IN_PROGRESS")
    cluster.stack.resource("HeadNodeLaunchTemplate", "AWS::EC2::LaunchTemplate", "lt-1", "UPDATE_FAILED", "No AMI")
    cluster.set_status("UPDATE_ROLLBACK_FAILED", "A resource could not be restored")
    updated = update()

    assert updated.then() == NOTHING
    assert "Then the rollback failed" in updated.stack.findings("health")[0].summary


@pytest.mark.parametrize("reason", [None, "UNDETERMINED - None", "CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY - None"])
def test_that_a_stuck_job_cannot_fit_is_no_new_cause(site, update, reason):
    queue = site.batch.queue("genomics", [site.batch.environment("spot")])
    queue.job("RUNNABLE", reason=reason, age=2 * HOUR, **TOO_LARGE)
    updated = update()

    assert updated.then() == NOTHING
    assert "cannot fit" in updated.stack.findings("health")[0].summary


def test_a_cause_that_does_change_during_the_update_is_told(site, update):
    group = site.pcs("research").group("gpu")
    group.set_status("UPDATE_FAILED", "No subnet")
    updated = update()

    group.set_status("UPDATE_FAILED", "No role")

    assert updated.then().messages == ["CRITICAL: research/gpu: health.failed"]


def alarm_without_data(site):
    cluster = site.parallelcluster("lab")
    cluster.set_alarm("Disk")
    return lambda: cluster.set_alarm("Disk", "INSUFFICIENT_DATA"), lambda: cluster.set_alarm("Disk", "OK")


def group_that_is_still_short(site):
    pod = site.hyperpod("train", groups={"workers": {"count": 2, "target": 3}})
    pod.set_group("workers", Status="Degraded")
    return lambda: pod.set_group("workers", Status="InService"), lambda: pod.set_group("workers", CurrentCount=3)


def job_that_still_waits(site):
    queue = site.batch.queue("genomics", [site.batch.environment("spot")])
    job = queue.job("RUNNABLE", reason="CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY - None")
    return lambda: job.record.pop("statusReason"), lambda: job.record.update(status="RUNNING")


@pytest.mark.parametrize("failure", [alarm_without_data, group_that_is_still_short, job_that_still_waits])
def test_a_failure_that_only_falls_silent_during_the_update_recovers_once_it_is_seen_healthy(site, update, failure):
    silence, mend = failure(site)
    updated = update()

    silence()
    assert updated.then() == NOTHING

    mend()
    (message,) = updated.then().messages
    assert message.startswith("RECOVERED")


def test_a_change_under_way_is_confirmed_and_not_made_again(release, operated, drifted):
    stack = operated(drifted.policy)
    with release.deployed(drifted.policy):
        stack.tick()
    assert [entry.change.state for entry in stack.store.history()] == ["sent"]

    stack.run(2)

    assert [entry.change.state for entry in stack.store.history()] == ["applied"]
    assert len(stack.estate_writes) == 1


def test_an_ami_that_was_undone_stays_held(site, release, operated, ask):
    cluster = site.pcs("research")
    group, new = cluster.group("cpu"), site.pcs_image(cluster.slurm)
    cluster.queue("batch", [group])
    old, policy = group.image, f"clusters: [{{match: {{name: research}}, images: {{cpu: {new}}}}}]"
    stack = operated(policy)
    with release.deployed(policy):
        stack.run(2)
        (entry,) = stack.store.history()
        assert CliRunner().invoke(release.command, ["undo", entry.id, "--yes"]).exit_code == 0

    stack.run(3)
    assert group.image == old
    assert stack.findings("versions.image")

    assert ask("resume", "--change", entry.id).code == 0
    stack.run(2)
    assert group.image == new


def test_the_next_daily_report_compares_with_the_last_of_0_1_0(release, operated, drifted):
    stack = operated(drifted.policy, duties=())
    with release.deployed(drifted.policy):
        stack.run()
        stack.invoke("compliance")
    drifted.queue.set_groups([drifted.new])

    stack.tick(24 * 60)
    stack.run()
    stack.invoke("compliance")

    assert "1 new, 2 resolved" in stack.messages()[-1].body
