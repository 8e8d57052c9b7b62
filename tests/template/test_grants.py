"""What the roles and the bus must refuse. test_least_privilege.py shows that they allow what the functions need."""

import pytest

from tests.template.cloudformation import ACCOUNT, ALL_DUTIES, NAME, REGION, every_stack, hub, probe, spoke
from tests.template.iam import allows, granted, statements
from tests.template.requests import through_sns

HUB, SPOKE = hub(ALL_DUTIES), spoke(ALL_DUTIES)
ROLES = {name: role for stack in every_stack() for name, role in stack.of_type("IAM::Role").items()}
OTHER = "111122223333"


def arn(service, resource, account=ACCOUNT):
    return f"arn:aws:{service}:{'' if service == 'iam' else REGION}:{account}:{resource}"


def may(role, action, resource="*", context=None):
    return allows(statements(ROLES[f"{role}Role"]), action, resource, context)


@pytest.mark.parametrize(
    "action",
    [
        "batch:CancelJob",
        "batch:TerminateJob",
        "batch:UpdateComputeEnvironment",
        "cloudformation:DeleteStack",
        "cloudformation:UpdateStack",
        "ec2:StopInstances",
        "ec2:TerminateInstances",
        "pcs:DeleteCluster",
        "pcs:DeleteComputeNodeGroup",
        "pcs:DeleteQueue",
        "pcs:UpdateCluster",
        "sagemaker:UpdateCluster",
        "sagemaker:UpdateClusterSoftware",
    ],
)
def test_no_role_has_a_call_that_deletes_or_terminates(action):
    assert not any(action in granted(role) for role in ROLES.values())


def test_the_read_role_only_reads_or_asks_a_probe():
    verbs = ("Describe", "Get", "List", "Filter", "Lookup")
    assert [a for a in granted(ROLES["ReadRole"]) if not a.split(":")[1].startswith(verbs)] == ["lambda:InvokeFunction"]
    assert may("Read", "lambda:InvokeFunction", arn("lambda", f"function:{probe()['SlurmProbe']['FunctionName']}:live"))
    assert not may("Read", "lambda:InvokeFunction", arn("lambda", f"function:{NAME}-reconciler"))


def test_the_read_role_opens_no_file_but_the_two_kinds_of_configuration():
    for action in ("s3:GetObject", "s3:GetObjectVersion"):
        assert not may("Read", action, "arn:aws:s3:::results/run-1/output.dat")


def test_only_the_probe_reads_a_secret_and_only_its_clusters():
    assert [name for name, role in ROLES.items() if "secretsmanager:GetSecretValue" in granted(role)] == [
        "SlurmProbeRole"
    ]
    assert not may("SlurmProbe", "secretsmanager:GetSecretValue", arn("secretsmanager", "secret:pcs!other-AbCdEf"))
    assert not may("SlurmProbe", "pcs:GetCluster", arn("pcs", "cluster/pcs_0000000000"))


def test_the_functions_own_roles_reach_no_cluster():
    services = {action.split(":")[0] for role in HUB.of_type("IAM::Role").values() for action in granted(role)}
    assert services == {"dynamodb", "events", "kms", "lambda", "organizations", "pricing", "s3", "sns", "sqs", "sts"}
    assert not may("Reconciler", "dynamodb:UpdateItem", arn("dynamodb", "table/parallelcluster-legacy"))


@pytest.mark.parametrize(
    "key",
    ["aws:pcs:cluster-id", "parallelcluster:node-type", "AWSPCSManaged", "AWSBatchServiceTag", "AmazonECSManaged"],
)
@pytest.mark.parametrize(
    ("action", "resource"), [("ec2:CreateTags", "instance/i-1"), ("pcs:TagResource", "cluster/pcs_1/queue/pcs_2")]
)
def test_a_platforms_own_tag_cannot_be_written(action, resource, key):
    target = arn(action.split(":")[0], resource)
    assert may("Tags", action, target, {"aws:TagKeys": ["Owner"]})
    assert not may("Tags", action, target, {"aws:TagKeys": ["Owner", key]})


@pytest.mark.parametrize(
    ("keys", "allowed"),
    [(["hpc-warden:inherited"], True), (["Owner"], False), (["hpc-warden:inherited", "Owner"], False), ([], False)],
)
def test_only_the_marker_tag_can_be_removed(keys, allowed):
    assert may("Tags", "ec2:DeleteTags", arn("ec2", "instance/i-1"), {"aws:TagKeys": keys}) == allowed


@pytest.mark.parametrize(("role", "action"), [("Read", "dynamodb:GetItem"), ("Versions", "dynamodb:UpdateItem")])
def test_only_the_fleet_status_item_can_be_reached(role, action):
    table = arn("dynamodb", "table/parallelcluster-legacy")
    assert may(role, action, table, {"dynamodb:LeadingKeys": ["COMPUTE_FLEET"]})
    assert not may(role, action, table, {"dynamodb:LeadingKeys": ["CLUSTER_CONFIG"]})
    assert not may(role, action, arn("dynamodb", "table/orders"), {"dynamodb:LeadingKeys": ["COMPUTE_FLEET"]})


@pytest.mark.parametrize(
    ("attributes", "allowed"),
    [(["Id", "Data"], True), (["Id", "Status", "LastUpdatedTime"], True), (["Id", "Data", "Other"], False)],
)
def test_only_a_fleets_status_and_its_time_can_be_written(attributes, allowed):
    context = {"dynamodb:LeadingKeys": ["COMPUTE_FLEET"], "dynamodb:Attributes": attributes}
    assert may("Versions", "dynamodb:UpdateItem", arn("dynamodb", "table/parallelcluster-legacy"), context) == allowed


def test_the_versions_role_tags_no_existing_instance_and_passes_only_node_roles():
    to_ec2 = {"iam:PassedToService": "ec2.amazonaws.com"}
    assert not may("Versions", "ec2:CreateTags", arn("ec2", "instance/i-1"))
    assert may("Versions", "iam:PassRole", arn("iam", "role/AWSPCS-nodes"), to_ec2)
    assert not may("Versions", "iam:PassRole", arn("iam", "role/admin"), to_ec2)


@pytest.mark.parametrize("name", ["NotifierRole", "ComplianceRole"])
def test_route_topics_limits_the_topics_and_keys_that_a_role_may_use(name):
    policy = statements(hub({"RouteTopics": f"*:{OTHER}:pager-*"})[name])
    key, inside, outside = arn("kms", "key/theirs", OTHER), arn("sns", "pager-ml", OTHER), arn("sns", "orders", OTHER)
    assert [allows(policy, "sns:Publish", topic) for topic in (inside, outside)] == [True, False]
    assert [allows(policy, "kms:Decrypt", key, through_sns(topic)) for topic in (inside, outside)] == [True, False]
    assert not allows(policy, "kms:Decrypt", key, through_sns(inside) | {"kms:ViaService": []})


def test_the_notifier_subscribes_only_email_and_only_to_the_routes_topic():
    assert may("Notifier", "sns:Subscribe", HUB.arn("RouteTopic"), {"sns:Protocol": "email"})
    assert not may("Notifier", "sns:Subscribe", HUB.arn("RouteTopic"), {"sns:Protocol": "https"})
    for action in ("sns:Subscribe", "sns:Unsubscribe"):
        assert not may("Notifier", action, HUB.arn("Topic"), {"sns:Protocol": "email"})


def trusts(role, caller):
    context = {"aws:PrincipalArn": caller, "sts:RoleSessionName": "hpc-warden"}
    return allows(role["AssumeRolePolicyDocument"]["Statement"], "sts:AssumeRole", "*", context, caller)


@pytest.mark.parametrize(
    ("name", "callers"),
    [
        ("Read", {"Tagger", "Intake", "Reconciler"}),
        ("Tags", {"Tagger", "Reconciler"}),
        ("Mappings", {"Reconciler"}),
        ("Versions", {"Reconciler"}),
    ],
)
def test_a_spokes_role_and_the_hubs_functions_agree_on_who_may_assume_it(name, callers):
    remote, functions = spoke(ALL_DUTIES, account=OTHER), HUB.of_type("Serverless::Function")
    role = remote[f"{name}Role"]
    assert {function for function in functions if trusts(role, functions[function]["Role"])} == callers
    assert {function for function in functions if may(function, "sts:AssumeRole", remote.arn(f"{name}Role"))} == callers
    assert not trusts(role, arn("iam", "role/admin"))
    assert not trusts(role, arn("iam", f"role/{NAME}-reconciler", OTHER))


def test_an_operator_gets_the_read_role_alone():
    operator = arn("iam", "role/operator")
    roles = spoke(ALL_DUTIES | {"OperatorRoleArn": operator}).of_type("IAM::Role")
    assert [name for name, role in roles.items() if trusts(role, operator)] == ["ReadRole"]


ORGANIZATION = "o-abcdefghij"
HPC, SALES = (f"{ORGANIZATION}/r-ab12/ou-ab12-{unit}/" for unit in ("11111111", "22222222"))


@pytest.mark.parametrize(
    ("parameters", "admitted"),
    [
        ({}, set()),
        ({"SpokeAccounts": f"{OTHER},444455556666"}, {"hpc", "sales"}),
        ({"SpokeAccounts": OTHER}, {"hpc"}),
        ({"SpokeOrganization": ORGANIZATION}, {"hpc", "sales"}),
        ({"SpokeOrganizationPaths": f"{HPC}*"}, {"hpc"}),
        ({"SpokeOrganization": ORGANIZATION, "SpokeOrganizationPaths": f"{HPC}*"}, {"hpc"}),
    ],
)
def test_the_bus_admits_only_managed_accounts(parameters, admitted):
    senders = {"hpc": (OTHER, HPC), "sales": ("444455556666", SALES), "stranger": ("999999999999", "o-zzzzzzzzzz/r-z/")}
    policy, bus = hub(parameters)["EventBus"]["Policy"]["Statement"], arn("events", f"event-bus/{NAME}")

    def admits(account, path):
        context = {"aws:PrincipalOrgID": path.partition("/")[0], "aws:PrincipalOrgPaths": [path]}
        return allows(policy, "events:PutEvents", bus, context, arn("iam", "role/forwarding", account))

    assert {name for name, sender in senders.items() if admits(*sender)} == admitted
