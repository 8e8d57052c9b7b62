"""Every policy that we deploy or show, against AWS's own lists of actions, resource types and condition keys."""

import json
import re

import pytest

from slim_layer import declarations
from tests.template.cloudformation import ACCOUNT, ALL_DUTIES, ROOT, hub, probe, spoke
from tests.template.iam import granted, statements
from tests.template.reference import actions_like, faults, is_condition_key, is_service
from tests.template.requests import action_for

EVERYTHING = ALL_DUTIES | {
    "OperatorRoleArn": f"arn:aws:iam::{ACCOUNT}:role/operator",
    "SpokeAccounts": "111122223333",
    "SpokeOrganizationPaths": "o-abcdefghij/r-ab12/*",
}
STACKS = {"hub": hub(EVERYTHING), "spoke": spoke(EVERYTHING), "probe": probe()}
PAGES = {page.name: page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}
GRANTED = {a for stack in STACKS.values() for role in stack.of_type("IAM::Role").values() for a in granted(role)}


def statements_in(node):
    if isinstance(node, dict) and "Effect" in node:
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from statements_in(child)


def faults_in(node):
    found = list(statements_in(node))
    grants = [each for each in found if each["Effect"] == "Allow" and "Resource" in each]
    spelt_out = [each for each in found if each["Action"] != "*"]
    # A denial of every action matters for those that are allowed beside it.
    for denial in (each for each in found if each["Action"] == "*"):
        assert denial["Effect"] == "Deny"
        spelt_out += [grant | {"Condition": denial["Condition"]} for grant in grants]
    return sorted({fault for each in spelt_out for fault in faults(each, spelt_out)})


@pytest.mark.parametrize("name", STACKS)
def test_every_statement_of_a_template_agrees_with_the_reference(name):
    stack = STACKS[name]
    assert len(list(statements_in(stack.resources))) == len(list(statements_in(stack.source)))
    assert {name: found for name, resource in stack.resources.items() if (found := faults_in(resource))} == {}


def test_those_are_all_the_templates():
    assert {path.name for path in ROOT.glob("stacks/*")} == {"spoke.yaml", "slurm-probe.yaml"}


def test_every_policy_in_the_docs_agrees_with_the_reference():
    blocks = [block for text in PAGES.values() for block in re.findall(r"(?s)```\w*\n(.*?)```", text)]
    policies = [json.loads(block) for block in blocks if re.search(r"\bEffect\b", block)]
    assert policies
    assert [fault for policy in policies for fault in faults_in(policy)] == []


def test_every_action_that_a_page_or_a_message_names_exists():
    sources = [path.read_text() for folder in ("layers", "cli") for path in (ROOT / folder).rglob("*.py")]
    named = {
        name for text in (*PAGES.values(), *sources) for name in re.findall(r"(?<![\w:-])[a-z0-9]+:[A-Z]\w+", text)
    }
    ours = {name for name in named if is_service(name.partition(":")[0])}
    assert "sns:Publish" in ours
    assert {name for name in ours if not (actions_like(name) or is_condition_key(name))} == set()


def declared(package):
    return {action_for(declaration.service, declaration.name) for declaration in declarations(package)}


def test_every_operation_of_the_functions_is_a_granted_action():
    # Only `undo` makes these, with its caller's credentials, to take back what the first release wrote.
    assert declared("hpc_warden") - GRANTED == {"ecs:TagResource", "ecs:UntagResource"}


def test_every_operation_of_the_commands_is_granted_to_the_read_role_or_named_on_the_permissions_page():
    # That one needs no permission.
    beyond = declared("hpc_warden_cli") - granted(STACKS["spoke"]["ReadRole"]) - {"sts:GetCallerIdentity"}
    assert {action for action in beyond if f"`{action}`" not in PAGES["permissions.md"]} == set()


def test_no_role_is_granted_actions_by_wildcard():
    assert [action for action in GRANTED if "*" in action] == []


def allow(action, resource="*", condition=None):
    return {"Effect": "Allow", "Action": action, "Resource": resource, "Condition": condition or {}}


PCS, EC2 = (f"arn:aws:{service}:*:{ACCOUNT}" for service in ("pcs", "ec2"))


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        (allow("pcs:GetQueues"), "pcs:GetQueues is no action"),
        (allow("sqs:SendMessageBatch"), "is no action"),
        (allow("efs:TagResource"), "is no action"),
        (allow("kms:GenerateKey*"), "is no action"),
        (allow("pcs:ListClusters", f"{PCS}:cluster/*"), "pcs:ListClusters takes none"),
        (allow("pcs:GetCluster", f"{PCS}:clusters/*"), "takes none"),
        (allow("pcs:GetCluster", "arn:aws:pcs:*::cluster/*"), "takes none"),
        (allow("pcs:GetQueue", f"{PCS}:cluster/pcs_1"), "also needs a queue"),
        (allow("iam:GetRole", f"arn:aws:iam:us-east-1:{ACCOUNT}:role/*"), "takes none"),
        (allow("s3:GetObject", "arn:aws:s3:::bucket"), "takes none"),
        (allow("lambda:InvokeFunction", f"arn:aws:lambda:*:{ACCOUNT}:function/probe"), "takes none"),
        (allow("logs:TagResource", f"arn:aws:logs:*:{ACCOUNT}:log-group:ours:*"), "takes none"),
        (allow("ec2:CreateTags", [f"{EC2}:instance/*", f"{EC2}:address/*"]), "no action takes"),
        (allow("pcs:UpdateComputeNodeGroup", "*", {"StringEquals": {"pcs:AmiId": "a"}}), "pcs:AmiId does not apply"),
        (allow("pcs:GetCluster", "*", {"Null": {"aws:TagKeys": "false"}}), "aws:TagKeys does not apply"),
        (allow("sns:Publish", "*", {"Bool": {"aws:SecureTransfer": "true"}}), "does not apply"),
        (allow("ec2:CreateTags", f"{EC2}:volume/*", {"StringLike": {"ec2:InstanceType": "c*"}}), "does not apply"),
        (allow("ec2:CreateTags", "*", {"StringEquals": {"aws:TagKeys": "Owner"}}), "does not suit"),
        (allow("sns:Subscribe", "*", {"ForAllValues:StringEquals": {"sns:Protocol": "email"}}), "does not suit"),
        (allow("sns:Subscribe", "*", {"StringEqual": {"sns:Protocol": "email"}}), "does not suit"),
    ],
)
def test_a_wrong_statement_is_found(statement, fault):
    assert any(fault in found for found in faults_in(statement))


def test_a_denial_that_cannot_see_an_allowed_action_is_found():
    policy = [*statements(STACKS["spoke"]["TagsRole"]), allow("pcs:UpdateQueue")]
    assert faults_in(policy) == ["aws:TagKeys does not apply to pcs:UpdateQueue"]
