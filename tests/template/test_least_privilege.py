"""Holds the templates' roles against the calls that the real handlers make over an estate with some of everything."""

import json
import os
from collections import defaultdict
from contextlib import chdir
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest
import time_machine
from click.testing import CliRunner

import hpc_warden_standin as standin
from hpc_warden.notify import route_tests
from hpc_warden_cli.main import main
from hpc_warden_standin import deployed, events
from slim_layer import declarations
from tests.conftest import TODAY
from tests.template.cloudformation import ALL_DUTIES, NAME, hub, spoke
from tests.template.iam import allows, granted, listed, statements
from tests.template.requests import needs
from tests.upgrade.parallelclusters import RETAINED, with_storage

pytestmark = pytest.mark.xdist_group("least-privilege")

POLICY = """
    accounts: [{unit}]
    tags:
      CostCenter: {{default: "12345"}}
    clusters:
      - match: {{platform: pcs}}
        queues: {{batch: [cpu, gpu], debug: [cpu]}}
        images: {{cpu: {image}}}
      - match: {{platform: batch}}
        queues: {{genomics: [spot, on-demand]}}
      - match: {{platform: hyperpod}}
        queues: {{train: [workers]}}
      - match: {{name: stored}}
        storage: [{own}]
    versions: {{stop_idle_fleets_after: 2026-01-01}}
    notifications:
      routes: [{{to: [{address}, "{topic}"]}}]
"""
ADDRESS, ROUTE_KEY = "team@example.com", "arn:aws:kms:eu-west-1:111122223333:key/theirs"
# With no slot left, a resource's marker gives way to a required tag.
FULL = {f"Key{number}": "value" for number in range(49)} | {"hpc-warden:inherited": "aaaaa"}
# Lambda polls a queue with the function's role.
POLLING = {"sqs:DeleteMessage", "sqs:GetQueueAttributes", "sqs:ReceiveMessage"}


def build(site):
    """Returns the policy's blanks, and the events that AWS would send."""
    organizations = site.client("organizations")
    organizations.create_organization()
    root = organizations.list_roots()["Roots"][0]["Id"]
    unit = organizations.create_organizational_unit(ParentId=root, Name="hpc")["OrganizationalUnit"]["Id"]

    research = site.pcs("research", tags=FULL, rest_port=6820)
    cpu = research.group("cpu")
    research.group("gpu", capacity_block=site.capacity_block(), image_in_template=True)
    queue = research.queue("batch", [cpu])
    cpu.log_scaling()

    legacy = site.parallelcluster("legacy", version="3.11.1")
    broken = site.parallelcluster("broken")
    broken.fail(status="UPDATE_ROLLBACK_COMPLETE")

    spot, on_demand = site.batch.environment("spot", tags=FULL), site.batch.environment("on-demand")
    genomics = site.batch.queue("genomics", [on_demand, spot])
    genomics.job("RUNNABLE", reason="MISCONFIGURATION:JOB_RESOURCE_REQUIREMENT - too large", age=7200)

    pod = site.hyperpod("old", legacy=True, tags=FULL)
    site.hyperpod("kube", eks=True)
    storage = [{"EbsVolumeConfig": {"VolumeKmsKeyId": site.kms_key()}}]
    pod.set_group("workers", TrainingPlanArn=site.training_plan(), InstanceStorageConfigs=storage)
    site.services.sagemaker.plans[site.training_plan().rpartition("/")[2]] |= {"AvailableInstanceCount": 1}
    spot.record["computeResources"] |= {"ec2KeyPair": site.key_pair(), "placementGroup": site.placement_group()}

    storage, stored = site.storage, site.parallelcluster("stored", login_nodes=1)
    # The stack's own two tags take slots too.
    crowded = {key: value for key, value in FULL.items() if key not in ("Key0", "Key1")}
    for kind in ("FsxLustre", "Efs", "Ebs"):
        storage.managed(stored, kind, tags=crowded)
    for make in (storage.elastic_ip, storage.load_balancer, storage.log_group):
        make(stored, tags=crowded)
    own = ", ".join([storage.file_cache(), storage.fsx_volume()[0], site.reservation()])

    # So many that their volumes and interfaces are read by id.
    nodes = [*cpu.launch(201), *cpu.launch(tags={k: v for k, v in FULL.items() if k != "Key0"}), *spot.launch()]
    sent = [
        *(events.instance_state(node, "running") for node in (*nodes, *broken.launch())),
        events.pcs_call(queue, "UpdateQueue", error="ConflictException"),
        events.stack_status(legacy.stack),
        events.hyperpod_state(pod),
    ]
    return {"unit": unit, "image": site.pcs_image(), "own": own}, sent


def upgrade_calls(aws):
    """What `hpc-warden upgrade` reads beyond a pass. In another account, it acts as the read role."""
    with_storage(aws.site(), "leaving", "3.12.0", RETAINED)
    start = len(aws.calls)
    with TemporaryDirectory() as folder, chdir(folder):
        result = CliRunner().invoke(main, ["upgrade", "leaving"], env={"HPC_WARDEN_JOURNAL": "journal.db"})
    assert result.exit_code == 0, result.output
    return [call for call in aws.calls[start:] if call.service != "sts"]


@pytest.fixture(scope="module")
def run():
    calls = []
    with time_machine.travel(TODAY), standin.embedded() as aws:
        blanks, sent = build(aws.site())
        topic = aws.site(region="eu-west-1").client("sns").create_topic(Name="team")["TopicArn"]
        blanks |= {"topic": topic, "address": ADDRESS}
        with deployed(aws, POLICY.format(**blanks)) as stack:
            invoke = stack.invoke

            def recording(function, event=None):
                start = len(aws.calls)
                reply = invoke(function, event)
                calls.extend((f"{NAME}-{function}", call) for call in aws.calls[start:])
                return reply

            stack.invoke = recording
            stack.put(*sent)
            stack.run(4)
            aws.site().confirm_email(ADDRESS)
            stack.run(4)
            stack.invoke("notifier", route_tests.EVENT)
            # The fleet's owner gets a day's notice.
            stack.tick(24 * 60)
            for _ in range(2):
                stack.invoke("compliance")
                stack.wait(86400)
            stack.redeploy(POLICY.format(**blanks | {"address": "other@example.com"}))
            stack.invoke("notifier")
            names = {name: os.environ[f"WARDEN_{name.upper()}"] for name in ("Table", "Bucket")}
            names |= {"WorkQueue": "work.fifo", "Topic": "alerts", "ChatTopic": "chat", "RouteTopic": "routes"}
            logs = stack.logs.getvalue()
        guided = upgrade_calls(aws)
    stacks = hub(ALL_DUTIES, names=names), spoke(ALL_DUTIES)
    roles = {role["RoleName"]: role for s in stacks for role in s.of_type("IAM::Role").values() if "RoleName" in role}

    def key_of(arn):
        return ROUTE_KEY if arn == topic else stacks[0].arn("TopicKey")

    requests = [(call.role or own, need) for own, call in calls for need in needs(call, key_of)]
    # Here the functions share one process, and so the credentials that each would have had to ask for.
    requests += [(own, ("sts:AssumeRole", f"arn:aws:iam::{c.account}:role/{c.role}")) for own, c in calls if c.role]
    requests += [(f"{NAME}-read", need) for call in guided for need in needs(call, "")]
    return SimpleNamespace(calls=calls, roles=roles, requests=requests, logs=logs, hub=stacks[0])


def test_every_call_is_allowed_by_the_role_that_makes_it(run):
    refused = {(role, *need[:2]) for role, need in run.requests if not allows(statements(run.roles[role]), *need)}
    assert refused == set()


def test_no_role_is_granted_an_action_that_it_never_uses(run):
    used = defaultdict(set)
    for role, (action, *_) in run.requests:
        used[role].add(action)
    for function in run.hub.of_type("Serverless::Function").values():
        if "Events" in function:
            used[function["FunctionName"]] |= POLLING
    for statement in statements(run.roles[f"{NAME}-versions"]):
        if statement["Sid"].startswith("PcsDemands"):
            used[f"{NAME}-versions"].update(listed(statement["Action"]))
    assert {name: unused for name, role in run.roles.items() if (unused := granted(role) - used[name])} == {}


def test_the_layers_build_sees_every_operation_that_is_called(run):
    kept = {(declaration.service, declaration.name) for declaration in declarations()}
    assert {(call.service, call.operation) for _, call in run.calls} - kept == set()


def test_the_dashboard_shows_every_metric_that_is_emitted(run):
    records = [json.loads(line) for line in run.logs.splitlines() if "CloudWatchMetrics" in line]
    emitted = {
        (group["Namespace"], metric["Name"])
        for record in records
        for group in record["_aws"]["CloudWatchMetrics"]
        for metric in group["Metrics"]
    }
    widgets = json.loads(run.hub["Dashboard"]["DashboardBody"])["widgets"]
    shown = {tuple(metric[:2]) for widget in widgets for metric in widget["properties"].get("metrics", ())}
    assert ("hpc-warden", run.hub["OverdueAlarm"]["MetricName"]) in emitted
    assert emitted <= shown
