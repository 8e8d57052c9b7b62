"""CloudFormation templates."""

import json
from pathlib import Path

import pytest
import yaml

PCS = """\
Parameters:
  Slurm: {Type: String, Default: "24.05"}
  Pinned: {Type: String, AllowedValues: ["24.11"]}
  Secret: {Type: String, NoEcho: true, Default: hunter2}
Mappings:
  Versions: {Slurm: {Old: "24.11"}}
Conditions:
  Never: !Equals [a, b]
  Maybe: !Not [!Equals [!Ref Slurm, "25.11"]]
Resources:
  Cluster:
    Type: AWS::PCS::Cluster
    Properties:
      Name: research
      Scheduler:
        Version: 26.05
      Tags: {Owner: ana}
  Cpu:
    Type: AWS::PCS::ComputeNodeGroup
    Properties:
      Name: cpu
      ClusterId: !GetAtt Cluster.Id
      AmiId: ami-11111111
      InstanceConfigs:
        - InstanceType: m4.large
      Tags: {Owner: ana}
  Gpu:
    Type: AWS::PCS::ComputeNodeGroup
    Properties: {Name: gpu, ClusterId: {"Fn::GetAtt": [Cluster, Id]}, Tags: {Owner: ana}}
  Queue:
    Type: AWS::PCS::Queue
    Properties:
      Name: batch
      ClusterId: !GetAtt [Cluster, Id]
      ComputeNodeGroupConfigurations:
        - ComputeNodeGroupId: !GetAtt Cpu.Id
      Tags: {Owner: bo}
"""
BATCH = """\
Parameters: {Size: {Type: Number}}
Resources:
  Template:
    Type: AWS::EC2::LaunchTemplate
    Properties: {LaunchTemplateData: {UserData: !Base64 x}}
  Old:
    Type: AWS::Batch::ComputeEnvironment
    Properties:
      ComputeEnvironmentName: old
      ComputeResources:
        Type: EC2
        InstanceTypes: [c7i]
        LaunchTemplate: {LaunchTemplateId: !Ref Template}
        Ec2Configuration:
          - ImageType: ECS_AL2023
  Queue:
    Type: AWS::Batch::JobQueue
    Properties:
      JobQueueName: genomics
      ComputeEnvironmentOrder:
        - {Order: 2, ComputeEnvironment: "arn:aws:batch:us-east-1:111122223333:compute-environment/spot"}
        - {Order: 1, ComputeEnvironment: !Ref Old}
  Mpi:
    Type: AWS::Batch::JobDefinition
    Properties:
      NodeProperties:
        NumNodes: 4
        MainNode: 0
        NodeRangeProperties:
          - TargetNodes: 0:0
          - TargetNodes: 1:3
"""
HYPERPOD = """\
Resources:
  Pod:
    Type: AWS::SageMaker::Cluster
    Properties:
      ClusterName: train
      Tags: [{Key: Owner, Value: ml}]
      InstanceGroups:
        - {InstanceGroupName: head, InstanceType: ml.m5.large, SlurmConfig: {NodeType: Controller}}
        - InstanceGroupName: gpu
          InstanceType: ml.p3.2xlarge
          SlurmConfig: {NodeType: Compute, PartitionNames: [train]}
"""
CUSTOM = """\
Mappings: {Constants: {Pcluster: {Version: 3.15.0}}}
Resources:
  Provider:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: !Sub
        - https://${AWS::Region}.example/parallelcluster/${Version}/templates/custom_resource/cluster.yaml
        - Version: !FindInMap [Constants, Pcluster, Version]
  Lab:
    Type: Custom::PclusterCluster
    Properties:
      ServiceToken: !GetAtt Provider.Outputs.ServiceToken
      ClusterName: !Sub c-${AWS::StackName}
      ClusterConfiguration:
        Image: {Os: rhel9}
        HeadNode: !ImportValue head
        Scheduling:
          SlurmQueues:
            - Name: !Ref AWS::StackName
              ComputeResources: [{Name: a, InstanceType: m4.large, MaxCount: !ImportValue size}]
"""


def queues(declared, name="'*'"):
    return f"clusters: [{{match: {{name: {name}}}, queues: {declared}}}]"


def test_a_pcs_cluster_is_judged_with_its_groups_and_queues(check):
    policy = """
        tags: {Owner: {allowed: [ana]}}
        versions: {banned_instance_families: m4}
        clusters: [{match: {name: research}, queues: {batch: [cpu, gpu], long: [cpu]}, images: {cpu: ami-22222222}}]
    """

    assert check(PCS, policy=policy).faults == [
        ("mappings.drift", "ComputeNodeGroupConfigurations:"),
        ("mappings.missing-queue", "Cluster:"),
        ("tags.invalid", "Tags: {Owner: bo}"),
        ("versions.image", "AmiId: ami-11111111"),
        ("versions.instance-family", "- InstanceType: m4.large"),
    ]


def test_one_that_complies_has_no_finding_at_all(check):
    assert check(PCS, policy=queues("{batch: ['c*']}", "research")).findings == []


@pytest.mark.parametrize(
    "version",
    [
        "25.05",
        "!Ref Pinned",
        "!FindInMap [Versions, Slurm, Old]",
        "!If [Never, '26.05', '24.11']",
        "!If [Maybe, '24.11', '24.11']",
        "!Join ['.', !Split ['-', 24-11]]",
        "!Select [1, ['26.05', !Sub '${Pinned}']]",
    ],
)
def test_a_version_that_can_be_worked_out_is_judged(check, version):
    assert check(PCS.replace("26.05", version)).faults == [("versions.end-of-life", f"Version: {version}")]


@pytest.mark.parametrize(
    "version",
    [
        "!Ref Secret",
        "!ImportValue v",
        "!If [Maybe, '26.05', '25.11']",
        "'{{resolve:ssm:v}}'",
        "!Sub '${Cpu.Id}.0'",
        "!Cidr x",
    ],
)
def test_one_that_cannot_is_unverified(check, version):
    result = check(PCS.replace("26.05", version))

    assert (result.code, result.doubts) == (0, [("versions.unverified", f"Version: {version}")])
    assert "hunter2" not in result.text


def test_a_default_that_would_fail_is_told_but_is_no_alarm_until_it_is_given(check):
    template = PCS.replace("26.05", "!Ref Slurm")

    unknown, bad, good = (
        check(template, *(("--parameter", f"Slurm={v}") if v else ())) for v in ("", "24.05", "26.05")
    )

    assert (unknown.code, bad.code, good.findings) == (0, 1, [])
    assert "keep their defaults, it breaks versions.end-of-life: Support for Slurm 24.05" in unknown.text


@pytest.mark.parametrize(
    ("options", "faults", "doubts"), [((), 0, 1), (("--stack-tags", ""), 1, 0), (("--stack-tags", "Project=x"), 0, 0)]
)
def test_a_tag_that_the_stack_may_supply_is_no_alarm_until_its_tags_are_given(check, options, faults, doubts):
    result = check(HYPERPOD, *options, policy="tags: {Project: , Owner: }")

    assert (len(result.faults), len(result.doubts)) == (faults, doubts)


def test_one_unknown_tag_leaves_the_others_judged(check):
    template = HYPERPOD.replace("Value: ml}", "Value: ml}, {Key: Project, Value: !ImportValue p}")

    result = check(template, policy="tags: {Project: {pattern: x}, Owner: {allowed: ana}}")

    assert ([rule for rule, _ in result.faults], [rule for rule, _ in result.doubts]) == (
        ["tags.invalid"],
        ["tags.unverified"],
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Name: batch", "Name: !Ref Slurm"),
        ("!GetAtt Cpu.Id", "!ImportValue group"),
        ("Name: cpu", "Name: !Sub '${AWS::StackName}-cpu'"),
        ("      ClusterId: !GetAtt [Cluster, Id]", "      ClusterId: !ImportValue cluster"),
    ],
)
def test_a_queue_that_the_file_does_not_settle_is_unverified(check, old, new):
    result = check(PCS.replace(old, new), policy=queues("{batch: [cpu]}", "research"))

    assert (result.faults, "mappings.unverified" in dict(result.doubts)) == ([], True)


def test_a_resource_that_is_never_created_is_not_judged(check):
    template = PCS.replace("  Cpu:\n", "  Cpu:\n    Condition: Never\n")

    assert check(template, policy="versions: {banned_instance_families: m4}").findings == []


def test_json_with_tabs_and_an_emoji_has_lines_too(check):
    cluster = {"Type": "AWS::PCS::Cluster", "Properties": {"Name": "a", "Scheduler": {"Version": "24.05"}}}
    template = json.dumps({"Description": "\U0001f680", "Resources": {"Cluster": cluster}}, indent="\t")

    assert check(template.encode(), name="t.json").faults == [("versions.end-of-life", '"Version": "24.05"')]


@pytest.mark.parametrize(("declared", "faults"), [("[old, spot]", []), ("[spot, old]", 1), ("[old, elsewhere]", 1)])
def test_a_batch_queue_is_judged_in_order_and_other_files_queues_are_not_missed(check, declared, faults):
    result = check(BATCH, policy=queues(f"{{genomics: {declared}, other: [spot]}}"))

    assert result.faults == ([("mappings.drift", "ComputeEnvironmentOrder:")] if faults else [])


@pytest.mark.parametrize(
    ("data", "faults"),
    [("UserData: !Base64 x", [("versions.end-of-life", "- ImageType: ECS_AL2")]), ("ImageId: ami-1", [])],
)
def test_an_old_image_type_counts_unless_a_launch_template_names_the_ami(check, data, faults):
    assert check(BATCH.replace("AL2023", "AL2").replace("UserData: !Base64 x", data)).faults == faults


@pytest.mark.parametrize(
    ("template", "faults", "doubts"),
    [("!Ref Other", ["versions.image"], []), ("!Ref Template", [], []), ("lt-1", [], ["versions.unverified"])],
)
def test_the_ami_of_a_launch_template_override_is_judged(check, template, faults, doubts):
    overrides = f", Overrides: [{{LaunchTemplateId: {template}, TargetInstanceTypes: [c7i]}}]}}"
    text = BATCH.replace("!Ref Template}", "!Ref Template" + overrides).replace(
        "UserData: !Base64 x", "ImageId: ami-11111111"
    )
    text += "  Other: {Type: 'AWS::EC2::LaunchTemplate', Properties: {LaunchTemplateData: {ImageId: ami-22222222}}}\n"

    result = check(text, policy="clusters: [{match: {name: batch}, images: {old: ami-11111111}}]")

    unknown = [each["rule"] for each in result.findings if "is not known yet" in each["summary"]]
    assert ([rule for rule, _ in result.faults], unknown) == (faults, doubts)


def test_managed_instances_have_no_image_to_doubt(check):
    resources = {"Type": "ECS_MANAGED_INSTANCES", "MaxvCpus": 4}
    environment = {"Type": "AWS::Batch::ComputeEnvironment", "Properties": {"ComputeResources": resources}}

    assert check({"Resources": {"Managed": environment}}).findings == []


@pytest.mark.parametrize(
    ("nodes", "faults", "doubt"),
    [("4", [], "jobs.multinode"), ("5", ["jobs.multinode"], None), ("!Ref Size", [], "jobs.unverified")],
)
def test_node_ranges_are_read_as_text(check, nodes, faults, doubt):
    result = check(BATCH.replace("NumNodes: 4", f"NumNodes: {nodes}"))

    assert ([rule for rule, _ in result.faults], [rule for rule, _ in result.doubts]) == (
        faults,
        [doubt] if doubt else [],
    )


def test_a_hyperpod_clusters_partitions_and_families_are_judged(check):
    policy = "versions: {banned_instance_families: p3}\n" + queues("{train: [gpu], dev: [gpu], eval: [gpu]}")

    result = check(HYPERPOD, policy=policy)

    assert [rule for rule, _ in result.faults] == ["mappings.missing-queue", "versions.instance-family"]
    assert result.faults[1][1] == "InstanceType: ml.p3.2xlarge"


def test_a_parallelcluster_has_the_version_of_its_provider(check):
    result = check(CUSTOM, policy="versions: {banned_instance_families: m4}\n" + queues("{batch: [a]}"))

    assert [rule for rule, _ in result.faults] == ["versions.instance-family", "versions.parallelcluster"]
    assert [rule for rule, _ in result.doubts] == ["mappings.unverified", "versions.unverified"]


def test_a_config_that_is_wholly_unknown_is_unverified(check):
    template = CUSTOM.partition("ClusterConfiguration:")[0] + "ClusterConfiguration: !Transform {Name: AWS::Include}"

    result = check(template, "--pcluster-version", "3.16.1")

    assert ([rule for rule, _ in result.faults], len(result.doubts)) == (["versions.parallelcluster"], 1)


@pytest.mark.parametrize(
    "resources",
    [
        {"Inner": {"Type": "AWS::CloudFormation::Stack"}},
        {"HyperPodCluster": {"Type": "AWS::CloudFormation::CustomResource"}},
        {"Lab": {"Type": "AWS::CloudFormation::CustomResource", "Properties": {"ClusterConfiguration": {}}}},
        {"Fn::ForEach::Groups": ["Name", ["a"], {}]},
    ],
)
def test_what_may_hide_a_cluster_is_named(check, resources):
    assert [rule for rule, _ in check(yaml.safe_dump({"Resources": resources})).doubts] == ["coverage.unverified"]


def test_a_template_with_no_cluster_says_so(run):
    result = run("Resources: {Bucket: {Type: 'AWS::S3::Bucket'}}")

    assert (result.exit_code, "with no cluster in it" in result.stdout) == (0, True)


@pytest.mark.parametrize(
    "odd", ["x", "[]", "{}", "[[]]", "!Ref []", "!If x", "!Sub [[]]", "!GetAtt []", "!Select [9, x]", "~"]
)
@pytest.mark.parametrize("template", [PCS, BATCH, HYPERPOD, CUSTOM], ids=["pcs", "batch", "hyperpod", "custom"])
def test_no_value_of_an_odd_shape_crashes_it(run, template, odd):
    lines = template.splitlines()
    policy = "tags: {Owner: }\nversions: {banned_instance_families: m4}\n" + queues("{batch: [cpu]}")
    policy = policy.replace("queues:", "images: {'*': ami-22222222}, queues:")
    names = []
    for number, line in enumerate(lines):
        indent = len(line) - len(line.lstrip(" -"))
        end = next((n for n in range(number + 1, len(lines)) if len(lines[n]) - len(lines[n].lstrip()) <= indent), None)
        changed = [*lines[:number], f"{line.partition(':')[0]}: {odd}", *(lines[end:] if end else [])]
        names.append(f"{number}.yaml")
        Path(names[-1]).write_text("\n".join(changed))

    assert f"{len(names) + 1} files: " in run(template, *names, policy=policy).stdout


@pytest.mark.parametrize(("options", "code"), [((), 0), (("--parameter", "Slurm=26.05"), 1)])
def test_a_fault_in_what_may_not_be_created_is_no_alarm_until_it_will_be(check, options, code):
    template = PCS.replace("  Cpu:\n", "  Cpu:\n    Condition: Maybe\n")

    result = check(template, *options, policy="versions: {banned_instance_families: m4}")

    assert (result.code, [each["rule"] for each in result.findings]) == (code, ["versions.instance-family"])


@pytest.mark.parametrize(("optional", "declared"), [("Queue", "[cpu]"), ("Gpu", "['*pu']")])
def test_a_declared_queue_that_rests_on_an_unknown_condition_is_unverified(check, optional, declared):
    with_no_default = PCS.replace(', Default: "24.05"', "")
    template = with_no_default.replace(f"  {optional}:\n", f"  {optional}:\n    Condition: Maybe\n")

    result = check(template, policy=queues(f"{{batch: {declared}}}"))

    assert (result.faults, result.doubts) == ([], [("mappings.unverified", "Queue:")])


@pytest.mark.parametrize(
    ("more", "is_missed"),
    [
        ("Net: {Type: 'AWS::CloudFormation::Stack', Properties: {Parameters: {Size: 1}}}", True),
        ("More: {Type: 'AWS::CloudFormation::Stack', Properties: {Parameters: {Id: !GetAtt Cluster.Id}}}", False),
        ("Fn::ForEach::Queues: [Name, [long], {}]", False),
    ],
)
def test_a_queue_is_not_missed_where_something_hidden_may_add_it(check, more, is_missed):
    result = check(f"{PCS}  {more}\n", policy=queues("{long: [cpu]}"))

    assert (bool(result.faults), "mappings.unverified" in dict(result.doubts)) == (is_missed, not is_missed)


def test_partitions_are_unverified_while_the_orchestrator_is(check):
    result = check(f"{HYPERPOD}      Orchestrator: !ImportValue x\n", policy=queues("{a: [gpu], b: [gpu]}"))

    assert (result.faults, result.doubts) == ([], [("mappings.unverified", "Orchestrator: !ImportValue x")])


@pytest.mark.parametrize(
    ("template", "old", "new", "rule"),
    [
        (PCS, "Version: 26.05", "Version: ''", "versions.unverified"),
        (PCS, "Version: 26.05", "Version: [26.05]", "versions.unverified"),
        (PCS, "Version: 26.05", "Version: 25.10", "versions.unverified"),
        (PCS, "- InstanceType: m4.large", "- InstanceType: INSTANCE_TYPE", "versions.unverified"),
        (BATCH.replace("1:3", "'1:'"), "- ImageType: ECS_AL2023", "- ImageType: ecs_al2", "versions.unverified"),
        (BATCH, "NumNodes: 4", "NumNodes: four", "jobs.unverified"),
    ],
    ids=lambda value: value[-14:],
)
def test_a_malformed_value_is_neither_a_pass_nor_an_alarm(check, template, old, new, rule):
    result = check(template.replace(old, new), policy="versions: {banned_instance_families: p3}")

    assert (result.faults, result.doubts) == ([], [(rule, new)])


def test_no_option_is_offered_for_a_parameter_that_it_would_not_settle(check):
    assert "--parameter" not in check(PCS.replace("26.05", "!Ref Secret")).text


def test_a_providers_version_is_found_in_a_joined_url(check):
    start, end = CUSTOM.index("!Sub\n"), CUSTOM.index("  Lab:")
    url = "!Join ['', [!Ref AWS::Region, /parallelcluster/3.15.0/templates/custom_resource/cluster.yaml]]\n"

    assert [rule for rule, _ in check(CUSTOM[:start] + url + CUSTOM[end:]).faults] == ["versions.parallelcluster"]


def test_one_name_is_not_given_to_two_clusters(check):
    template = "Resources: {A: {Type: 'AWS::PCS::Cluster'}, B: {Type: 'AWS::PCS::Cluster'}}"

    result = check(template, "--cluster", "lab")

    assert (result.code, "--cluster could mean any of A and B" in result.text, check(template).code) == (3, True, 0)
