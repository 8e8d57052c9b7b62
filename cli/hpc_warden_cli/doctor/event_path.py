"""The way from an event to a function: forwarding rules, the bus, its rules, schedules and queue mappings."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from botocore.exceptions import ClientError
from msgspec import field

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import Unreadable, code_of
from hpc_warden.aws.operations import Listing, Operation, Pascal
from hpc_warden.text import counted
from hpc_warden_cli.deployment import Deployment
from hpc_warden_cli.doctor.resource_policies import aws_principals, several, statements_in
from hpc_warden_cli.doctor.verdicts import Verdict, Verdicts

_REDEPLOY = "Someone deleted it outside CloudFormation. Create it again as template.yaml has it."


class Rule(Pascal):
    name: str
    state: str


class _Mapping(Pascal):
    state: str
    uuid: str = field(name="UUID")


class _Bus(Pascal):
    policy: str = ""


class _Account(Pascal):
    arn: str


class _AccountReply(Pascal):
    account: _Account


class _Parent(Pascal):
    id: str
    type: str


_LIST_RULES = Listing("events", "ListRules", "Rules", Rule)
_LIST_RULE_NAMES = Listing("events", "ListRuleNamesByTarget", "RuleNames", str)
_LIST_MAPPINGS = Listing("lambda", "ListEventSourceMappings", "EventSourceMappings", _Mapping)
_DESCRIBE_BUS = Operation("events", "DescribeEventBus", _Bus)
_DESCRIBE_ACCOUNT = Operation("organizations", "DescribeAccount", _AccountReply)
_LIST_PARENTS = Listing("organizations", "ListParents", "Parents", _Parent)


def _disabled(aws: Aws, rules: list[Rule], bus: str) -> list[Verdict]:
    command = f"aws events enable-rule --region {aws.region} --event-bus-name {bus} --name"
    return [
        Verdict("problem", f"rule {rule.name} is disabled", f"Run `{command} {rule.name}` in account {aws.account}.")
        for rule in rules
        if rule.state == "DISABLED"
    ]


def _rules(aws: Aws, deployment: Deployment) -> Iterator[Rule]:
    return aws.pages(_LIST_RULES, NamePrefix=f"{deployment.name}-")


def hub_rules(deployment: Deployment) -> Verdicts:
    aws, bus = deployment.access.own, deployment.outputs["EventBus"]
    names = [f"{deployment.name}-{function}" for function in ("sweep", "notifier", "compliance")]
    schedules = {rule.name: rule for rule in _rules(aws, deployment) if rule.name in names}
    sorting = list(aws.pages(_LIST_RULES, EventBusName=bus))
    faults = [Verdict("problem", f"schedule {name} is missing", _REDEPLOY) for name in names if name not in schedules]
    faults += [] if sorting else [Verdict("problem", f"bus {bus} has no rule", _REDEPLOY)]
    faults += _disabled(aws, list(schedules.values()), "default") + _disabled(aws, sorting, bus)
    yield from faults or [Verdict("fine", f"the schedules and the bus's {counted(len(sorting), 'rule')} are enabled")]


def forwarders(deployment: Deployment, aws: Aws) -> list[Rule]:
    """By target, because a rule with the right name may belong to another hub."""
    home = deployment.access
    bus = f"arn:{home.partition}:events:{home.region}:{home.account}:event-bus/{deployment.outputs['EventBus']}"
    names = set(aws.pages(_LIST_RULE_NAMES, TargetArn=bus))
    return [rule for rule in _rules(aws, deployment) if rule.name in names]


def forwarding(deployment: Deployment, account: str, region: str) -> Verdicts:
    aws = deployment.access.acting("read", account, region)
    if rules := forwarders(deployment, aws):
        yield from _disabled(aws, rules, "default") or [Verdict("fine", f"{counted(len(rules), 'rule')} to the hub")]
    else:
        remedy = f"Deploy stacks/spoke.yaml in {account}, {region}. Until then only the schedule covers it."
        yield Verdict("problem", "no rule sends events to the hub", remedy)


def mapping(deployment: Deployment, function: str) -> Verdicts:
    aws, name = deployment.access.own, f"{deployment.name}-{function}"
    found = list(aws.pages(_LIST_MAPPINGS, FunctionName=name))
    if not found:
        yield Verdict("problem", f"{name} has no event source mapping", _REDEPLOY)
    for each in found:
        if each.state in ("Enabled", "Enabling", "Creating", "Updating"):
            yield Verdict("fine", f"{name} reads its queue")
        else:
            command = f"aws lambda update-event-source-mapping --region {aws.region} --uuid {each.uuid} --enabled"
            remedy = f"Run `{command}` in account {aws.account}."
            yield Verdict("problem", f"the event source mapping of {name} is {each.state}", remedy)


def bus_policy(deployment: Deployment, account: str) -> Verdicts:
    aws = deployment.access.own
    policy = aws.call(_DESCRIBE_BUS, Name=deployment.outputs["EventBus"]).policy
    statements = statements_in(policy)
    if any(statement["Effect"] != "Allow" for statement in statements):
        raise Unreadable("the bus policy has a Deny, which the template does not write and this check cannot judge")
    # Those that name accounts come first, since they need no call to Organizations.
    if any(_admits(aws, statement, account) for statement in sorted(statements, key=lambda s: "Condition" in s)):
        yield Verdict("fine", "the bus admits its events")
    else:
        remedy = f"Deploy with {account} in SpokeAccounts, or under SpokeOrganization or SpokeOrganizationPaths."
        yield Verdict("problem", "the account is managed, but the bus refuses its events", remedy)


def _admits(aws: Aws, statement: dict[str, Any], account: str) -> bool:
    named = aws_principals(statement["Principal"])
    if {"*", account, f"arn:{aws.partition}:iam::{account}:root"}.isdisjoint(named):
        return False
    if not any(fnmatchcase("events:PutEvents", action) for action in several(statement["Action"])):
        return False
    conditions = {
        (operator, key): several(values)
        for operator, tests in statement.get("Condition", {}).items()
        for key, values in tests.items()
    }
    ids = conditions.pop(("StringEquals", "aws:PrincipalOrgID"), None)
    paths = conditions.pop(("ForAnyValue:StringLike", "aws:PrincipalOrgPaths"), None)
    if conditions:
        raise Unreadable("the bus policy has a condition that the template does not write and this check cannot judge")
    if not (ids or paths):
        return True
    organization = _organization(aws, account)
    if not organization or (ids and organization not in ids):
        return False
    path = f"{organization}/{_units(aws, account)}" if paths else ""
    return any(fnmatchcase(path, glob) for glob in paths or ["*"])


def _organization(aws: Aws, account: str) -> str:
    try:
        return aws.call(_DESCRIBE_ACCOUNT, AccountId=account).account.arn.split("/")[1]
    except ClientError as error:
        if code_of(error) != "AccountNotFoundException":
            raise
        return ""


def _units(aws: Aws, child: str) -> str:
    """From the root down, as `r-.../ou-.../`."""
    [parent] = aws.pages(_LIST_PARENTS, ChildId=child)
    return f"{'' if parent.type == 'ROOT' else _units(aws, parent.id)}{parent.id}/"
