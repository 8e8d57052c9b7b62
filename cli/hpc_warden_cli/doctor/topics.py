"""Whether anyone would hear the stack."""

from uuid import uuid4

from hpc_warden.aws.errors import AWS_ERRORS, explain
from hpc_warden.model.findings import CHAT, EMAIL
from hpc_warden.notify.addresses import LIST_SUBSCRIPTIONS
from hpc_warden.notify.channels import Channels, Message
from hpc_warden.rules.commands import Chosen, argument
from hpc_warden.text import counted
from hpc_warden_cli.deployment import Deployment
from hpc_warden_cli.doctor.verdicts import Verdict, Verdicts

TOPICS = ("Topic", "ChatTopic")
HOW_TO_CONFIRM = "Follow the link that SNS sent there, or request a new confirmation in the SNS console."


def subscriptions(deployment: Deployment, output: str) -> Verdicts:
    aws, topic = deployment.access.own, deployment.outputs[output]
    confirmed = 0
    for subscription in aws.pages(LIST_SUBSCRIPTIONS, TopicArn=topic):
        protocol = subscription.protocol
        confirmed += subscription.is_confirmed
        if subscription.is_pending:
            # A webhook's address is often its secret.
            who = subscription.endpoint if protocol.startswith("email") else f"an endpoint ({protocol})"
            yield Verdict("problem", f"{who} has not confirmed its subscription", HOW_TO_CONFIRM)
    if confirmed:
        yield Verdict("fine", counted(confirmed, "confirmed subscription"))
    elif output == "ChatTopic":
        yield Verdict("fine", "no confirmed subscription; chat is optional")
    else:
        command = f"aws sns subscribe --region {aws.region} --topic-arn {topic} --protocol email"
        address = Chosen("address")
        remedy = (
            f"Deploy with NotificationEmail. Or set {address.set_to('an email address')}, and in account {aws.account} "
            f"run `{command} --notification-endpoint {argument(address)}`. Then follow the link that SNS sends."
        )
        yield Verdict("problem", "no confirmed subscription, so nobody gets its messages or the stack's alarms", remedy)


def send_test(deployment: Deployment, output: str) -> Verdicts:
    id_, outputs = uuid4().hex, deployment.outputs
    text = f"{deployment.title} reaches you. `hpc-warden doctor --send-test` sent this, and nothing needs doing."
    attributes = {"kind": "test", "severity": "info"}
    message = Message(id=id_, subject="Test message", paragraphs=[text], attributes=attributes, thread=id_)
    channels = Channels.of(deployment.access, outputs["Topic"], outputs["ChatTopic"], "")
    try:
        channels.send(CHAT if output == "ChatTopic" else EMAIL, message)
    except AWS_ERRORS as error:
        remedy = "You need sns:Publish on the topic, and kms:GenerateDataKey and kms:Decrypt on its key."
        yield Verdict("problem", f"not sent: {explain(error)}", remedy)
    else:
        yield Verdict("fine", "SNS accepted it; see that it arrives")
