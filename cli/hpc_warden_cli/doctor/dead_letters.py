"""Dead letters, and what can be done with each kind."""

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.operations import Listing, Operation, Pascal
from hpc_warden.text import counted
from hpc_warden_cli.deployment import Deployment
from hpc_warden_cli.doctor.event_path import forwarders
from hpc_warden_cli.doctor.verdicts import Verdict, Verdicts

# StartMessageMoveTask takes only the dead letters of another SQS queue, so not EventBridge's.
_FUNCTIONS = {"NodeDeadLetters": "tagger", "EventDeadLetters": "intake", "WorkDeadLetters": "reconciler"}
HUB_QUEUES = (*_FUNCTIONS, "RuleDeadLetters", "ForwardingDeadLetters")


class _DeadLetterConfig(Pascal):
    arn: str


class _RuleTarget(Pascal):
    dead_letter_config: _DeadLetterConfig | None = None


class _Url(Pascal):
    queue_url: str


class _Attributes(Pascal):
    attributes: dict[str, str]


_LIST_TARGETS = Listing("events", "ListTargetsByRule", "Targets", _RuleTarget)
_GET_URL = Operation("sqs", "GetQueueUrl", _Url)
_GET_ATTRIBUTES = Operation("sqs", "GetQueueAttributes", _Attributes)


def in_hub(deployment: Deployment, output: str) -> Verdicts:
    function = f"{deployment.name}-{_FUNCTIONS[output]}" if output in _FUNCTIONS else ""
    yield _examine(deployment.access.own, deployment.outputs[output], function)


def in_spoke(deployment: Deployment, account: str, region: str) -> Verdicts:
    """A spoke's stack can have any name, so its queue is found through its rules."""
    aws = deployment.access.acting("read", account, region)
    queues = {
        target.dead_letter_config.arn.rpartition(":")[2]
        for rule in forwarders(deployment, aws)
        for target in aws.pages(_LIST_TARGETS, Rule=rule.name)
        if target.dead_letter_config
    }
    for name in sorted(queues):
        yield _examine(aws, aws.call(_GET_URL, QueueName=name).queue_url, "")


def _examine(aws: Aws, url: str, function: str) -> Verdict:
    counts = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
    found = aws.call(_GET_ATTRIBUTES, QueueUrl=url, AttributeNames=["QueueArn", *counts]).attributes
    if not (waiting := sum(int(found[name]) for name in counts)):
        return Verdict("fine", "none")
    if function:
        remedy = (
            f"Correct what the logs of {function} show. Then, in account {aws.account}, run "
            f"`aws sqs start-message-move-task --region {aws.region} --source-arn {found['QueueArn']}`."
        )
    else:
        queue = f"--region {aws.region} --queue-url {url}"
        remedy = (
            f"SQS cannot redrive EventBridge's dead letters. In account {aws.account}, read ERROR_MESSAGE with "
            f"`aws sqs receive-message {queue} --message-attribute-names All`, correct that, then run "
            f"`aws sqs purge-queue {queue}`, which deletes them for good. The schedule catches up, except on failures "
            "that only an event shows."
        )
    return Verdict("problem", counted(waiting, "dead letter"), remedy)
