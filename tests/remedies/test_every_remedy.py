"""Every command that any finding gives, from `scan` and from the deployed handlers."""

import json
import re
from contextlib import chdir
from datetime import UTC, datetime

import pytest
import time_machine
from click.testing import CliRunner

import hpc_warden_standin as standin
from hpc_warden.platforms.catalogue import all_rules
from hpc_warden.rules import site
from hpc_warden.rules.before_deployment import FILE_RULES
from hpc_warden_cli.main import main
from hpc_warden_standin import slurm
from tests.conftest import TODAY
from tests.remedies.commands import aws_call, commands, faults, needs_pcluster, pcluster_errors
from tests.remedies.estate import CHANGED, WHOLE, Estate
from tests.simulation.dynamodb import DynamoDb

pytestmark = pytest.mark.xdist_group("remedies")

SPOKE, REGION = "111122223333", "eu-west-1"

_EVERYWHERE = """tags.missing tags.invalid mappings.drift mappings.missing-queue mappings.unknown-group
    mappings.no-capacity versions.image versions.end-of-life versions.instance-family versions.unverified
    health.failed health.stuck health.unknown health.dependency"""
_ALSO = {
    "pcs": """tags.differs tags.stale tags.blocked mappings.orphan-group versions.slurm health.nodes health.partition
        health.launch-failures health.boot-loop health.jobs-failed health.jobs-stuck guard.fight
        coverage.logs-off coverage.slurm-off coverage.sampled coverage.unmatched coverage.hidden""",
    "parallelcluster": """versions.parallelcluster versions.cookbook versions.slurm health.protected health.alarm
        health.launch-failures health.boot-loop health.head-node coverage.unread coverage.unmatched
        versions.deadline""",
    "batch": "mappings.orphan-group health.jobs-failed health.jobs-stuck jobs.multinode",
    "hyperpod": "health.degraded health.nodes health.launch-failures guard.change-failed",
}


def _scanned(estate, folder):
    (folder / "policy.yaml").write_text(estate.policy)
    with chdir(folder):
        arguments = ["scan", "--slurm", "--format", "json", "--journal", "journal.db"]
        return json.loads(CliRunner().invoke(main, arguments, catch_exceptions=False).stdout)["findings"]


def _deployed(aws, estate, **options):
    """Each of moto's queries takes time for the whole table."""
    home = aws.site()
    home.services.dynamodb = DynamoDb(home.place)
    return standin.deployed(aws, estate.policy, **options)


def _watched(aws, estate):
    """What takes events or time."""
    with _deployed(aws, estate, duties=[]) as stack:
        stack.run()
        stack.wait(95 * 60)
        stack.put(*(event | {"time": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"} for event in estate.events))
        stack.run()
        return [finding.public() for finding in stack.findings()]


def _changed(aws, estate):
    """What follows from changes of our own."""
    aws.fail("sagemaker", "AddTags", "AccessDeniedException")
    queue, groups = estate.contested
    with _deployed(aws, estate) as stack:
        for _ in range(6):
            stack.run()
            queue.set_groups(groups)
        found = stack.findings()
        estate.retagged.tags["CostCenter"] = "10004"
        stack.redeploy(estate.policy, duties=[])
        stack.run()
        return [finding.public() for finding in (*found, *stack.findings())]


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    with time_machine.travel(TODAY), standin.embedded() as aws, slurm.served() as server:
        billing = aws.site().services.ce
        billing.standing, billing.statuses = "payer", {"CostCenter": "Inactive", "Cost Group": "Inactive"}
        estate = Estate(aws.site(account=SPOKE, region=REGION), WHOLE, server)
        found = [*_scanned(estate, tmp_path_factory.mktemp("remedies")), *_watched(aws, estate)]
    with time_machine.travel(TODAY), standin.embedded() as aws:
        return [*found, *_changed(aws, Estate(aws.site(account=SPOKE, region=REGION), CHANGED))]


@pytest.fixture(scope="module")
def remedies(findings):
    """One finding for each different remedy."""
    return list({finding["remedy"]: finding for finding in findings}.values())


def test_every_rule_fires(findings):
    # These need a file, or a site's own rules, and have their own tests.
    elsewhere = *FILE_RULES, site.ERROR

    assert {finding["rule"] for finding in findings} == {rule.id for rule in all_rules() if rule not in elsewhere}


@pytest.mark.parametrize("platform", _ALSO)
def test_each_platform_shows_its_rules(findings, platform):
    fired = {finding["rule"] for finding in findings if finding["platform"] == platform}
    assert {*_EVERYWHERE.split(), *_ALSO[platform].split()} - fired == set()


def test_every_command_is_whole_and_parses(remedies):
    assert [f"{each['rule']}: {fault}" for each in remedies for fault in faults(each["remedy"])] == []


@needs_pcluster
def test_every_pcluster_command_parses_with_the_real_parser(remedies):
    found = sorted({command for each in remedies for command in commands(each["remedy"], "pcluster")})
    assert found
    assert pcluster_errors(found) == {}


def test_a_remedy_with_a_command_says_in_which_account_and_region(remedies):
    for each in remedies:
        account, region = (standin.ACCOUNT, "us-east-1") if each["rule"] == "tags.inactive" else (SPOKE, REGION)
        for command in (*commands(each["remedy"], "aws"), *commands(each["remedy"], "pcluster")):
            assert f"account {account}" in each["remedy"], each["remedy"]
            assert f"--region {region}" in command


def _calls(remedies):
    return [(each, aws_call(command)) for each in remedies for command in commands(each["remedy"], "aws")]


def test_no_resource_goes_by_a_name_that_another_could_take(remedies):
    forms = {
        **dict.fromkeys(("clusterIdentifier", "computeNodeGroupIdentifier", "queueIdentifier"), "pcs_"),
        **dict.fromkeys(("StackName", "ClusterName", "SecretId", "computeEnvironment", "jobQueue"), "arn:"),
    }
    named = {(name, value) for _, call in _calls(remedies) for name, value in call.params.items() if name in forms}
    assert {name for name, _ in named} == forms.keys()
    assert [(name, value) for name, value in named if not value.startswith(forms[name])] == []


# What the text must own up to, by operation. Any that is not here must only read.
_HARM = {
    "batch CancelJob": "cancel",
    "batch CreateJobQueue": "",
    "batch TagResource": "",
    "batch TerminateJob": "loses what it has not saved",
    "batch UpdateComputeEnvironment": "replaces its instances|replaces no instance|Running jobs go on",
    "batch UpdateJobQueue": "Running jobs go on",
    "ce UpdateCostAllocationTagsStatus": "",
    "cloudformation ContinueUpdateRollback": "",
    "cloudformation DeleteStack": "destroys .*instances.*jobs.*/home.*storage",
    "ec2 CancelCapacityReservation": "may not be available again",
    "ec2 CreateLaunchTemplateVersion": "",
    "ec2 CreateSnapshot": "",
    "ec2 CreateTags": "",
    "ec2 DeleteVolume": "destroys its data, so first save",
    "ec2 EnableImage": "",
    "ec2 ModifyCapacityReservation": "pay for it",
    "ec2 ModifyInstanceAttribute": "then terminates",
    "ec2 RebootInstances": "sessions",
    "ec2 ReleaseAddress": "lost for good",
    "ec2 StartInstances": "",
    "ec2 TerminateInstances": "destroys the disks, so first save",
    "efs DeleteFileSystem": "destroys its data, so first save",
    "efs TagResource": "",
    "elbv2 AddTags": "",
    "fsx DeleteFileSystem": "destroys its data, so first save",
    "fsx TagResource": "",
    "iam AddRoleToInstanceProfile": "",
    "kms CancelKeyDeletion": "may have been meant",
    "kms EnableKey": "may have been meant",
    "logs CreateDelivery": "",
    "logs CreateLogGroup": "",
    "logs PutDeliveryDestination": "",
    "logs PutDeliverySource": "",
    "logs TagResource": "",
    "pcs CreateQueue": "",
    "pcs DeleteCluster": "jobs.*accounting",
    "pcs DeleteComputeNodeGroup": "terminates",
    "pcs DeleteQueue": "ends its running jobs",
    "pcs TagResource": "",
    "pcs UpdateCluster": "submissions pause",
    "pcs UpdateComputeNodeGroup": "replaces .*sessions",
    "pcs UpdateQueue": "takes no new ones",
    "resourcegroupstaggingapi TagResources": "",
    "sagemaker AddTags": "",
    "sagemaker BatchRebootClusterNodes": "interrupts",
    "sagemaker BatchReplaceClusterNodes": "jobs.*all of their volumes",
    "sagemaker DeleteCluster": "no nodes.*for good",
    "sagemaker UpdateCluster": "terminates nodes",
    "sagemaker UpdateClusterSoftware": "ends running jobs.*root volume",
    "secretsmanager RestoreSecret": "",
}


def test_a_command_that_destroys_something_says_so(remedies):
    for each, call in _calls(remedies):
        if not call.operation.startswith(("Describe", "Get", "List", "Filter", "Search")):
            assert re.search(_HARM[f"{call.service} {call.operation}"], each["remedy"]), each["remedy"]


def test_a_platform_is_never_given_another_platforms_commands(remedies):
    own = {"aws pcs ": "pcs", "pcluster ": "parallelcluster", "aws batch ": "batch", "aws sagemaker ": "hyperpod"}
    for each in remedies:
        assert {platform for start, platform in own.items() if f"`{start}" in each["remedy"]} <= {each["platform"]}


def test_a_2x_cluster_gets_no_3x_command(findings):
    old = [each["remedy"] for each in findings if each["cluster"].startswith("v2")]
    assert old
    assert [command for remedy in old for command in commands(remedy, "pcluster")] == []


def test_a_pcluster_update_names_the_release_that_can_make_it(findings):
    updates = [each for each in findings if "`pcluster update-cluster" in each["remedy"]]
    assert {each["cluster"] for each in updates} >= {"lab"}
    for each in updates:
        assert "`pip install aws-parallelcluster==3." in each["remedy"]
        assert each["cluster"] != "lab" or "aws-parallelcluster==3.15.0 six`" in each["remedy"]
