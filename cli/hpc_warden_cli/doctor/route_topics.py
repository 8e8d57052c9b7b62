"""Whether a route's topic would take a message from the stack's roles, judged by reading it and its key."""

from collections.abc import Sequence

from botocore.exceptions import ClientError

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import AWS_ERRORS, explain
from hpc_warden.aws.operations import Operation, Pascal
from hpc_warden.text import listed
from hpc_warden_cli.deployment import Deployment
from hpc_warden_cli.doctor.resource_policies import Answer, Request, is_like, judge
from hpc_warden_cli.doctor.verdicts import Verdict, Verdicts

_KEY_ACTIONS = "kms:GenerateDataKey", "kms:Decrypt"


class _Topic(Pascal):
    attributes: dict[str, str]


class _Key(Pascal):
    arn: str
    key_manager: str
    key_state: str


class _KeyReply(Pascal):
    key_metadata: _Key


class _KeyPolicy(Pascal):
    policy: str


_GET_TOPIC = Operation("sns", "GetTopicAttributes", _Topic)
_DESCRIBE_KEY = Operation("kms", "DescribeKey", _KeyReply)
_GET_KEY_POLICY = Operation("kms", "GetKeyPolicy", _KeyPolicy)


def obstacles(deployment: Deployment, topic: str, functions: Sequence[str]) -> Verdicts:
    """Nothing, if those functions' roles may publish."""
    access, account = deployment.access, _account(topic)
    roles = [f"arn:{access.partition}:iam::{access.account}:role/{deployment.name}-{each}" for each in functions]
    limit = deployment.parameters.get("RouteTopics", "*:*:*")
    if not is_like(topic, f"arn:{access.partition}:sns:{limit}"):
        remedy = "Deploy with a RouteTopics that covers it, or take it out of the policy."
        yield Verdict("problem", f"it is outside the stack's RouteTopics, {limit}", remedy)
    try:
        found = _read_topic(deployment, topic)
        if found is None:
            yield Verdict("problem", "the topic does not exist", "Create it, or correct the route and deploy again.")
            return
        # In its own account a role's own policy is enough.
        policy, needs_allow = found.attributes.get("Policy", ""), account != access.account
        answers = {
            role: [judge(policy, Request(role, "sns:Publish", topic), needs_allow=needs_allow)] for role in roles
        }
        yield from _refusals(answers, "the topic's policy", "sns:Publish", account)
        if key := found.attributes.get("KmsMasterKeyId"):
            yield from _key_obstacles(deployment, topic, key, roles)
    except AWS_ERRORS as error:
        remedy = (
            f"You need sns:GetTopicAttributes in account {account}, and for a topic with its own key kms:DescribeKey "
            f"and kms:GetKeyPolicy; --role names a role there. {deployment.command('doctor --send-test')} tries it."
        )
        yield Verdict("unread", explain(error), remedy)


def _account(arn: str) -> str:
    return arn.split(":")[4]


def _client_for(deployment: Deployment, arn: str) -> Aws:
    return deployment.access.acting("read", _account(arn), arn.split(":")[3])


def _read_topic(deployment: Deployment, topic: str) -> _Topic | None:
    """Another account's topic may let the operator read it from here."""
    try:
        return deployment.access.in_region(topic.split(":")[3]).own.if_exists(_GET_TOPIC, TopicArn=topic)
    except ClientError:
        if _account(topic) == deployment.access.account:
            raise
    return _client_for(deployment, topic).if_exists(_GET_TOPIC, TopicArn=topic)


def _key_obstacles(deployment: Deployment, topic: str, name: str, roles: Sequence[str]) -> Verdicts:
    hub, region = deployment.access.account, topic.split(":")[3]
    place = name if name.startswith("arn:") else topic
    # Only SNS's own key can be told by its name.
    if name.rpartition(":")[2] == "alias/aws/sns":
        yield from _managed_key(hub, _account(place))
        return
    aws = _client_for(deployment, place)
    found = aws.if_exists(_DESCRIBE_KEY, KeyId=name)
    key = found and found.key_metadata
    if not key or key.key_state != "Enabled":
        state = f"is {key.key_state}" if key else "does not exist"
        yield Verdict("problem", f"the topic's key {name} {state}", "Give the topic a key that is enabled.")
    elif key.key_manager == "AWS":
        yield from _managed_key(hub, aws.account)
    else:
        policy = aws.call(_GET_KEY_POLICY, KeyId=key.arn, PolicyName="default").policy
        context = {
            "kms:calleraccount": (hub,),
            "kms:viaservice": (f"sns.{region}.amazonaws.com",),
            "kms:encryptioncontext:aws:sns:topicarn": (topic,),
        }
        answers = {
            role: [judge(policy, Request(role, action, key.arn, context), needs_allow=True) for action in _KEY_ACTIONS]
            for role in roles
        }
        yield from _refusals(answers, f"the policy of its key {key.arn}", listed(_KEY_ACTIONS), aws.account)


def _managed_key(hub: str, account: str) -> Verdicts:
    if account != hub:
        remedy = f"In account {account}, give the topic a customer managed key whose policy admits the stack's roles."
        yield Verdict("problem", "the topic is under an AWS-managed key, which no other account can use", remedy)


def _refusals(answers: dict[str, list[Answer]], policy: str, actions: str, account: str) -> Verdicts:
    def roles_with(answer: Answer) -> str:
        roles = [role for role, given in answers.items() if answer in given]
        return listed(roles) if roles else ""

    if roles := roles_with("denied"):
        yield Verdict("problem", f"{policy} denies {roles}", f"In account {account}, exempt them from its Deny.")
    if roles := roles_with("not allowed"):
        yield Verdict("problem", f"{policy} does not admit {roles}", f"In account {account}, allow them {actions}.")
    if roles := roles_with("unknown"):
        summary = f"{policy} has a condition or a NotPrincipal that this check cannot judge"
        yield Verdict("unread", summary, f"See that it allows {actions} to {roles}. --send-test tries the notifier's.")
