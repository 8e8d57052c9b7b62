"""Release 0.1.0 is deployed to ministack and put to use, and then today's build is deployed over it.

ministack gives a replaced resource its old name, and knows only some of the changes that make CloudFormation replace
one. tests/template/test_update.py compares the templates for those.
"""

import json
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

import hpc_warden_standin as standin
from hpc_warden.model.tags import MARKER
from hpc_warden_standin import events
from tests import first_release
from tests.deployment.stack import ROUTED, Deployment, Inbox, copy_table
from tests.deployment.toolchain import ROOT, eventually, ministack, sam_build
from tests.messy_estate import FAILURES, POLICY, messy_estate
from tests.template.cloudformation import ALL_DUTIES, NAME

# Builds run in the source tree, so they take turns.
pytestmark = pytest.mark.xdist_group("built")

# The functions run on the real clock. At this interval a cluster is due again after 30 seconds.
PARAMETERS = ALL_DUTIES | {"NotificationEmail": "hpc@example.com", "IntervalMinutes": "1"}
# An account's pass looks for leftover file systems, and ministack has no FSx.
ESTATE = (*ROUTED, "FSX", "SECRETS_MANAGER")
UNTOLD, QUEUED = ("research", "late", "health.failed"), ("train", "spare", "health.failed")


class Watched(Deployment):
    """With all that it tells, and the commands of either release."""

    def __init__(self, cloud, aws, build, directory):
        super().__init__(cloud, build, [PARAMETERS])
        self._lambda, self._directory = cloud.client("lambda"), directory
        self._estate = {f"AWS_ENDPOINT_URL_{name}": aws.url for name in ESTATE if name != "CLOUDFORMATION"}
        self._chat = Inbox(cloud, "chat", self.outputs["ChatTopic"])
        topic, bus = cloud.client("sns").create_topic(Name="events")["TopicArn"], cloud.client("events")
        self._events = Inbox(cloud, "events", topic)
        bus.disable_rule(Name=f"{NAME}-compliance")
        bus.put_rule(Name="findings", EventPattern=json.dumps({"detail-type": ["hpc-warden Finding"]}))
        bus.put_targets(Rule="findings", Targets=[{"Id": "inbox", "Arn": topic}])

    def command(self, tree, *arguments):
        """The JSON that the command of that source tree prints."""
        paths = {"PYTHONPATH": f"{tree}/cli:{tree}/layers/core", "HPC_WARDEN_JOURNAL": f"{self._directory}/journal.db"}
        result = subprocess.run(
            [sys.executable, "-c", "from hpc_warden_cli.main import main; main()", *arguments, "--format", "json"],
            env=self.cloud.environment | self._estate | paths,
            cwd=self._directory,
            capture_output=True,
            text=True,
            timeout=300,
        )
        # `status` exits 1 for its findings.
        assert result.returncode == (arguments[0] == "status"), result.stdout + result.stderr
        return json.loads(result.stdout)

    def bodies(self, prefix):
        return [json.loads(row["body"]["S"]) for row in self.rows() if row["sk"]["S"].startswith(prefix)]

    def passes(self):
        """One more over every cluster, as the schedule would ask for it."""
        began = time.time()

        def sweep():
            time.sleep(max([0, *(each["due_at"] - time.time() for each in self.bodies("target#"))]))
            self.invoke("sweep")
            self.wait_for("WorkQueue")
            return all(each["passed_at"] > began for each in self.bodies("target#"))

        eventually(sweep, "a pass over every cluster", seconds=300)

    def run_notifier(self, runs):
        if runs:
            self._lambda.delete_function_concurrency(FunctionName=f"{NAME}-notifier")
        else:
            self._lambda.put_function_concurrency(FunctionName=f"{NAME}-notifier", ReservedConcurrentExecutions=0)

    def run_reconciler(self, runs):
        (mapping,) = self._lambda.list_event_source_mappings(FunctionName=f"{NAME}-reconciler")["EventSourceMappings"]
        self._lambda.update_event_source_mapping(UUID=mapping["UUID"], Enabled=runs)

    def look(self):
        resources = self.cloud.client("cloudformation").describe_stack_resources(StackName=NAME)["StackResources"]
        subscriptions = self.cloud.client("sns").list_subscriptions_by_topic(TopicArn=self.outputs["Topic"])
        return SimpleNamespace(
            outputs=self.outputs,
            resources={each["LogicalResourceId"]: each["PhysicalResourceId"] for each in resources},
            subscriptions=sorted(subscriptions["Subscriptions"], key=str),
            rows={(row["pk"]["S"], row["sk"]["S"]): row for row in self.rows()},
            records={each["finding"]["id"]: each for each in self.bodies("finding#")},
            reports=objects(self.cloud.client("s3"), self.outputs["Bucket"]),
            waiting_work=self.waiting_in("WorkQueue"),
            email=self.messages(),
            chat=self._chat.messages(),
            events=[json.loads(message["Message"])["detail"] for message in self._events.messages()],
        )


def objects(s3, bucket):
    keys = [entry["Key"] for entry in s3.list_objects_v2(Bucket=bucket).get("Contents", ())]
    return {key: s3.get_object(Bucket=bucket, Key=key)["Body"].read() for key in keys}


def write_daily_report(stack, site):
    """The functions' calls to S3 go to the stand-in, for the clusters' configs, so the files are copied back."""
    bucket = site.bucket(stack.outputs["Bucket"])
    stack.invoke("compliance")
    for key, content in objects(site.client("s3"), bucket).items():
        stack.cloud.client("s3").put_object(Bucket=bucket, Key=key, Body=content)


def put_to_use(stack, old, site, estate):
    stack.put(*estate.events)
    # The first repairs, and the second confirms.
    stack.passes()
    stack.passes()
    stack.drain()
    (repair,) = (
        each for each in stack.command(old, "history")["changes"] if each["after"] == {"groups": ["cpu", "gpu"]}
    )
    stack.command(old, "undo", repair["id"], "--yes")
    stack.command(old, "pause", "--reason", "Maintenance")
    estate.genomics.set_environments(estate.drifted_order)
    write_daily_report(stack, site)

    stack.run_notifier(False)
    estate.research.group("late").set_status("UPDATE_FAILED", "No such subnet")
    stack.passes()
    stack.run_reconciler(False)
    estate.pod.set_group("spare", Status="Failed")
    stack.cloud.put_events(events.hyperpod_state(estate.pod))
    eventually(lambda: stack.waiting_in("WorkQueue"), "intake to ask for a pass")


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The stack `before` the update, just `after` it, once it has `worked`, and once a failure has been `mended`."""
    directory = tmp_path_factory.mktemp("update")
    old, policy = first_release.checkout(directory / "old"), directory / "policy.yaml"
    (old / ".tools").symlink_to(ROOT / ".tools")
    policy.write_text(POLICY)
    sam_build(directory / "old-build", policy, source=old)

    with standin.served() as aws, ministack(directory, dict.fromkeys(ESTATE, aws.url)) as cloud:
        aws.switches.transition_seconds = 0
        site = aws.site()
        estate = messy_estate(site)
        copy_table(estate.legacy.table, site.client("dynamodb"), cloud.client("dynamodb"))
        stack = Watched(cloud, aws, directory / "old-build", directory)

        def look(tree=None):
            seen = stack.look()
            seen.writes, seen.node_tags = list(aws.writes), dict(site.tags(estate.node.id))
            seen.queues = {"batch": estate.queue.groups, "genomics": estate.genomics.environments}
            if tree:
                seen.status, seen.history = stack.command(tree, "status"), stack.command(tree, "history")
            return seen

        put_to_use(stack, old, site, estate)
        before = look(old)

        sam_build(directory / "build", policy)
        stack.deploy(directory / "build", {})
        after = look(ROOT)

        stack.run_notifier(True)
        stack.run_reconciler(True)
        stack.drain()
        unswept = look()
        stack.passes()
        stack.drain()
        worked = look(ROOT)

        stack.command(ROOT, "resume")
        estate.broken.set_status("ACTIVE")
        estate.research.tags["CostCenter"] = "54321"
        for _ in range(2):
            stack.passes()
            stack.drain()
        mended = look()
        dead_letters = stack.dead_letters()
    return SimpleNamespace(
        before=before, after=after, unswept=unswept, worked=worked, mended=mended, dead_letters=dead_letters
    )


def named(finding):
    return finding["cluster"], finding["resource"], finding["rule"]


def told(seen, channel, since=None):
    """What a topic has carried about findings, as the kind of message and the finding."""
    said = []
    for message in getattr(seen, channel)[len(getattr(since, channel, ())) :]:
        kind = message["MessageAttributes"]["kind"]["Value"]
        about = [named(record["finding"]) for id_, record in seen.records.items() if id_ in message["Message"]]
        if kind not in ("digest", "change"):
            said.append((kind, *about))
    return sorted(said)


def transitions(seen, since):
    """Of failures."""
    failures = {id_ for id_, record in seen.records.items() if record["finding"]["urgent"]}
    new = [each for each in seen.events[len(since.events) :] if each["finding"]["id"] in failures]
    return sorted((each["transition"], named(each["finding"])) for each in new)


def keeps(new, old):
    """Whether JSON has only gained fields."""
    if isinstance(old, dict):
        return all(key in new and keeps(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(keeps, new, old))
    return new == old


@pytest.mark.parametrize("channel", ["email", "chat"])
def test_the_first_release_had_told_of_each_failure_but_the_last(world, channel):
    assert told(world.before, channel) == [("opened", failure) for failure in FAILURES]
    assert UNTOLD in map(named, world.before.status["findings"])
    assert {row["format"]["N"] for row in world.before.rows.values()} == {"1"}


def test_every_resource_but_the_layer_is_the_same_one(world):
    kept = {name: id_ for name, id_ in world.before.resources.items() if not name.startswith("CoreLayer")}

    assert kept.keys() >= {"Table", "Bucket", "Topic", "Email", "WorkQueue", "SweepSchedule"}
    assert kept.items() <= world.after.resources.items()
    assert world.before.outputs.items() <= world.after.outputs.items()


def test_the_update_leaves_every_row_report_and_subscription(world):
    before, after = world.before, world.after

    assert any(key.endswith("/report.html") for key in before.reports)
    assert "hpc@example.com" in [each["Endpoint"] for each in before.subscriptions]
    assert (after.rows, after.reports, after.subscriptions) == (before.rows, before.reports, before.subscriptions)


def test_todays_commands_show_all_that_the_old_ones_did(world):
    old, new = world.before.status, world.after.status

    assert {"mappings.drift", "versions.parallelcluster", "tags.missing"} <= {each["rule"] for each in old["findings"]}
    for field in ("schema", "duties", "pause", "holds", "findings", "exempt", "changes"):
        assert old[field] and keeps(new[field], old[field]), field
    assert len(new["clusters"]) == old["clusters"]
    assert keeps(world.after.history, world.before.history)


def test_later_passes_keep_the_journal_and_each_opening_time(world):
    before, worked = world.before, world.worked
    opened = {id_: each["opened_at"] for id_, each in before.records.items() if not each["closed_at"]}

    assert before.rows.keys() <= worked.rows.keys()
    assert keeps(worked.history, before.history)
    assert opened.items() <= {id_: e["opened_at"] for id_, e in worked.records.items() if not e["closed_at"]}.items()
    for finding in worked.status["findings"]:
        if finding["id"] in opened:
            assert finding["opened_at"] == time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(opened[finding["id"]]))


def test_the_work_that_was_waiting_is_done(world):
    assert world.before.waiting_work == world.after.waiting_work == 1
    assert QUEUED in [named(record["finding"]) for record in world.unswept.records.values()]
    assert world.dead_letters == 0


@pytest.mark.parametrize("channel", ["email", "chat"])
def test_only_what_had_not_been_told_is_told_and_once(world, channel):
    assert told(world.worked, channel, since=world.before) == [("opened", UNTOLD), ("opened", QUEUED)]


def test_no_open_finding_is_a_new_event(world):
    before, worked = world.before, world.worked
    last_heard = {each["finding"]["id"]: each["transition"] for each in before.events}
    known_to_be_open = {id_ for id_, transition in last_heard.items() if transition != "closed"}

    assert len(known_to_be_open) > len(FAILURES)
    assert [each for each in worked.events[len(before.events) :] if each["finding"]["id"] in known_to_be_open] == []
    assert transitions(worked, since=before) == [("opened", UNTOLD), ("opened", QUEUED)]


def test_a_recovery_afterwards_is_told_once(world):
    recovery = [("closed", ("research", "broken", "health.failed"))]

    assert told(world.mended, "email", since=world.worked) == recovery
    assert told(world.mended, "chat", since=world.worked) == recovery
    assert transitions(world.mended, since=world.worked) == recovery
    assert sum("RECOVERED" in message["Subject"] for message in world.mended.email) == 1


def test_the_pause_holds_until_it_is_ended(world):
    assert world.worked.writes == world.before.writes
    assert world.worked.queues["genomics"] == ["on-demand", "spot"]
    assert world.mended.queues["genomics"] == ["spot", "on-demand"]


def test_the_undos_hold_outlasts_the_pause(world):
    assert world.before.queues["batch"] == world.mended.queues["batch"] == ["cpu"]


def test_a_tag_that_the_first_release_wrote_still_follows_its_cluster(world):
    assert MARKER in world.before.node_tags
    assert (world.before.node_tags["CostCenter"], world.mended.node_tags["CostCenter"]) == ("12345", "54321")
