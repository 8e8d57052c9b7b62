import pytest

HOUR, DAY = 3600, 86400


@pytest.fixture
def queue(site):
    return site.batch.queue("genomics", [site.batch.environment("spot")])


@pytest.mark.parametrize(
    ("status", "reason", "words"),
    [
        ("RUNNABLE", "CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY - None.", "wait for EC2 capacity"),
        ("RUNNABLE", "MISCONFIGURATION:NOVEL - New.", "cannot start"),
        ("RUNNABLE", None, "wait while none runs"),
        ("STARTING", None, "are stuck starting"),
    ],
)
def test_a_stuck_queue_has_a_headline_and_its_true_age(queue, deploy, status, reason, words):
    job, stack = queue.job(status, reason=reason, age=5 * HOUR), deploy()

    stack.run()

    [finding] = stack.findings()
    assert finding.headline == f"jobs in queue genomics {words}"
    assert finding.began_at == job.record["createdAt"] / 1000


def test_each_status_has_a_time_limit(site, as_json):
    spot, elsewhere = site.batch.environment("spot"), site.batch.queue("elsewhere", [site.batch.environment("other")])

    def after(*jobs):
        return {"dependsOn": [{"jobId": job.id} for job in jobs]}

    done, failed = elsewhere.job("SUCCEEDED", ago=HOUR + 60), elsewhere.job(ago=2 * HOUR)
    just_done, running = elsewhere.job("SUCCEEDED", ago=HOUR - 60), elsewhere.job("RUNNING", age=9 * DAY)
    licence = {"consumableResourceList": [{"consumableResource": "licence", "quantity": 1}]}
    # Name: the job's status, age and members; the age of the one that runs; and the severity.
    cases = {
        "submitted": ("SUBMITTED", HOUR + 60, {}, 0, "warning"),
        "submitted-early": ("SUBMITTED", HOUR - 60, {}, 0, None),
        "unreleased": ("PENDING", DAY, after(done, failed), 0, "warning"),
        "just-released": ("PENDING", DAY, after(done, just_done), 0, None),
        "dependent": ("PENDING", 7 * DAY - 60, after(done, running), 0, None),
        "dependent-long": ("PENDING", 7 * DAY + 60, after(running), 0, "info"),
        "forgotten": ("PENDING", 8 * DAY, {"dependsOn": [{"jobId": "gone"}]}, 0, "info"),
        "cancelled": ("PENDING", 8 * DAY, after(done) | {"isCancelled": True}, 0, None),
        "passed-over": ("RUNNABLE", DAY + 60, {}, 0, "warning"),
        "passed-over-early": ("RUNNABLE", DAY - 60, {}, 0, None),
        "in-turn": ("RUNNABLE", 2 * DAY, {}, 2 * DAY - 60, "info"),
        "fair-share": ("RUNNABLE", 2 * DAY, {}, 0, "info"),
        "released-late": ("RUNNABLE", 2 * DAY, after(just_done), 0, "info"),
        "retried": ("RUNNABLE", 2 * DAY, {"attempts": [{"stoppedAt": 1}]}, 0, "info"),
        "licensed": ("RUNNABLE", 2 * DAY, {"consumableResourceProperties": licence}, 0, "info"),
    }
    for name, (status, age, members, running_age, _) in cases.items():
        queue = site.batch.queue(name, [spot])
        queue.job(status, age=age, **members)
        queue.job("RUNNING", age=running_age)
        if name == "fair-share":
            queue.record["schedulingPolicyArn"] = site.place.arn("batch", "scheduling-policy/fair")
    site.batch.queue("array", [spot]).array({"SUCCEEDED": 1, "RUNNING": 1, "RUNNABLE": 1, "PENDING": 1}, age=9 * DAY)

    found = [(f["resource"], f["severity"]) for f in as_json("scan").findings if f["rule"] == "health.jobs-stuck"]

    assert sorted(found) == sorted((name, case[-1]) for name, case in cases.items() if case[-1])


def test_a_job_that_stays_submitted_is_told_and_recovers_when_it_moves(queue, deploy):
    job, stack = queue.job("SUBMITTED"), deploy()

    stack.run(19)
    [finding] = stack.findings()
    queue.job("RUNNING", age=3 * DAY)
    job.record.update(status="RUNNABLE", createdAt=job.record["createdAt"] - 1000 * DAY)
    stack.run()

    assert finding.headline == "jobs in queue genomics stay SUBMITTED"
    assert ([each.severity for each in stack.findings()], len(stack.messages())) == (["info"], 2)


def test_a_busy_queues_submitted_jobs_are_not_listed_on_every_pass(aws, queue, deploy):
    for _ in range(101):
        queue.job("RUNNING")
    deploy().run(5)

    assert sum(call.params.get("jobStatus") == "SUBMITTED" for call in aws.calls) == 1


def test_a_job_that_is_passed_over_shows_the_hosts_figures_and_stays_until_it_moves(site, deploy):
    environment = site.batch.environment("general", instance_types=["m5"])
    environment.launch(instance_type="m5.2xlarge")
    queue = site.batch.queue("genomics", [environment])
    queue.job("RUNNING", age=3 * DAY)
    job = queue.job("RUNNABLE", age=2 * DAY, container={"vcpus": 2, "memory": 32_000})
    later, stack = queue.job("RUNNING"), deploy()

    stack.run()
    later.record["status"] = "SUCCEEDED"
    stack.run(2)
    [message] = stack.messages()
    job.record["status"] = "RUNNING"
    stack.run(7)

    assert "32,000 MiB" in message.body and "31,431 MiB" in message.body and "cannot fit" not in message.body
    assert (stack.findings(), len(stack.messages())) == ([], 2)


def test_a_start_that_batch_does_not_date_is_timed_from_when_it_was_first_seen(aws, queue, deploy):
    queue.job("RUNNING")
    job, stack = queue.job("STARTING", age=DAY, scheduledAt=None), deploy()

    stack.run()
    stack.tick(55)
    early = stack.findings()
    stack.tick(6)
    [finding] = stack.findings()
    job.record["status"] = "RUNNING"
    stack.run()

    assert (early, finding.headline, stack.findings()) == ([], "jobs in queue genomics are stuck starting", [])
