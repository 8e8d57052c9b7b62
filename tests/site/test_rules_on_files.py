"""A site's own rules in `check`."""

import json
from pathlib import Path

import pytest

EXAMPLE = str(Path(__file__).parents[2] / "examples/site/rules")
CONFIG = """\
Image: {Os: alinux2023}
HeadNode: {InstanceType: c7i.large}
Scheduling:
  Scheduler: slurm
  SlurmQueues:
    - Name: gpu
      ComputeResources:
        - {Name: small, InstanceType: g5.xlarge, MaxCount: 8}
        - {Name: large, InstanceType: g5.xlarge}
"""
PCS = """\
Parameters:
  Size: {Type: Number}
Resources:
  Cluster:
    Type: AWS::PCS::Cluster
    Properties: {Name: research, Scheduler: {Type: SLURM, Version: "25.11"}, Tags: {Owner: lab}}
  Large:
    Type: AWS::PCS::ComputeNodeGroup
    Properties:
      Name: large
      ClusterId: !Ref Cluster
      InstanceConfigs: [{InstanceType: p5.48xlarge}]
      ScalingConfiguration: {MinInstanceCount: 0, MaxInstanceCount: !Ref Size}
"""
HYPERPOD = """\
Resources:
  Pod:
    Type: AWS::SageMaker::Cluster
    Properties:
      ClusterName: train
      InstanceGroups: [{InstanceGroupName: large, InstanceType: ml.p5.48xlarge, InstanceCount: 9}]
"""
BATCH = """\
Resources:
  Spot:
    Type: AWS::Batch::ComputeEnvironment
    Properties: {ComputeEnvironmentName: spot, Type: MANAGED, ComputeResources: {Type: FARGATE, MaxvCpus: 512}}
  Queue:
    Type: AWS::Batch::JobQueue
    Properties: {JobQueueName: genomics, ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref Spot}]}
"""


@pytest.fixture
def check(as_json):
    def run(text, *options, rules=EXAMPLE):
        Path("cluster.yaml").write_text(text)
        result = as_json("check", "cluster.yaml", "--rules", rules, *options)
        about_them = (each for each in result.findings if "site." in each["rule"] + each["summary"])
        result.own = [(each["rule"], each["resource"]) for each in about_them]
        return result

    return run


def reporting(expression):
    return f"@rule('show')\ndef show(cluster):\n    yield Problem(cluster, str({expression}))\n"


def test_a_config_is_judged_with_its_defaults_and_the_finding_has_its_line(check):
    result = check(CONFIG, "--pcluster-version", "3.16.1")

    assert (result.own, result.code) == ([("site.gpu-limit", "gpu/large")], 1)
    assert (result.findings[0]["line"], result.clusters[0]["standing"]) == (9, "warning")


def test_a_hyperpod_group_is_judged_by_its_count(check):
    assert check(HYPERPOD).own == [("site.gpu-limit", "large")]


def test_batch_is_shown_as_part_of_a_cluster(check, rules):
    folder = rules(show=reporting("(cluster.is_whole, cluster.queues[0].groups, cluster.groups[0].maximum)"))

    assert check(BATCH, rules=folder).findings[0]["summary"] == "(False, ('spot',), 512)."


def test_what_a_file_leaves_open_is_unverified_until_it_is_settled(check):
    unsettled = check(PCS)

    assert (unsettled.own, unsettled.code) == ([("coverage.unverified", "research")], 0)
    assert unsettled.clusters[0]["standing"] == "unverified"
    assert any("--parameter Size=VALUE" in each["remedy"] for each in unsettled.findings)
    assert check(PCS, "--parameter", "Size=8").own == []
    assert check(PCS, "--parameter", "Size=9").own == [("site.gpu-limit", "large")]


@pytest.mark.parametrize(
    ("expression", "rule"),
    [
        ("cluster.tags['Owner']", "site.show"),
        ("cluster.tags.get('Project')", "coverage.unverified"),
        ("'Project' in cluster.tags", "coverage.unverified"),
        ("cluster.nodes", "coverage.unverified"),
        ("cluster.region", "coverage.unverified"),
        ("cluster.groups[0].status", "coverage.unverified"),
        ("cluster.version", "site.show"),
    ],
)
def test_a_rule_is_never_given_a_guess(check, rules, expression, rule):
    assert check(PCS, rules=rules(show=reporting(expression))).own == [(rule, "research")]


def test_a_rule_that_fails_fails_the_check_at_any_threshold(check, rules):
    result = check(CONFIG, "--fail-on", "critical", rules=rules(show=reporting("1 / 0")))

    assert ([rule for rule, _ in result.own], result.code) == (["site.error"], 3)


def test_sarif_describes_the_rule(cli):
    Path("cluster.yaml").write_text(CONFIG)

    (run,) = json.loads(cli("check", "cluster.yaml", "--rules", EXAMPLE, "--format", "sarif").stdout)["runs"]

    described = {rule["id"]: rule["help"]["text"] for rule in run["tool"]["driver"]["rules"]}
    assert "a month's budget" in described["site.gpu-limit"]
