"""The stack, deployed on ministack, as a test sees it from outside."""

import json
import time

from tests.deployment.toolchain import eventually
from tests.template.cloudformation import NAME

# The services whose calls go to the stand-in.
ROUTED = ("BATCH", "CLOUDFORMATION", "CLOUDWATCH", "CLOUDWATCH_LOGS", "EC2", "ECS", "IAM", "PCS", "S3", "SAGEMAKER")


def copy_table(name, source, destination):
    table = source.describe_table(TableName=name)["Table"]
    shape = {key: table[key] for key in ("TableName", "KeySchema", "AttributeDefinitions")}
    destination.create_table(**shape, BillingMode="PAY_PER_REQUEST")
    for item in source.scan(TableName=name)["Items"]:
        destination.put_item(TableName=name, Item=item)


class Inbox:
    """A queue that is subscribed to a topic."""

    def __init__(self, cloud, name, topic):
        self._sqs, self._messages = cloud.client("sqs"), []
        self._url = self._sqs.create_queue(QueueName=name)["QueueUrl"]
        arn = self._sqs.get_queue_attributes(QueueUrl=self._url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
        grant = {"Effect": "Allow", "Principal": {"Service": "sns.amazonaws.com"}, "Action": "sqs:SendMessage"}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [grant | {"Resource": arn}]})
        self._sqs.set_queue_attributes(QueueUrl=self._url, Attributes={"Policy": policy})
        cloud.client("sns").subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn)

    def messages(self, about=""):
        """What the topic has delivered so far."""
        while batch := self._sqs.receive_message(QueueUrl=self._url, VisibilityTimeout=3600).get("Messages"):
            self._messages += [json.loads(message["Body"]) for message in batch]
        return [message for message in self._messages if about in message["Message"]]


class Deployment:
    def __init__(self, cloud, build, deploys):
        """`deploys` holds the parameters of the creation, and then of each update. Empty deploys nothing."""
        self.cloud = cloud
        self._sqs, self._dynamodb = cloud.client("sqs"), cloud.client("dynamodb")
        for parameters in deploys:
            self.deploy(build, parameters)
        self.outputs = self._read_outputs()
        # Whatever happens next is then the doing of an event, or of the test.
        cloud.client("events").disable_rule(Name=f"{NAME}-sweep")

        self.messages = Inbox(cloud, "inbox", self.outputs["Topic"]).messages

    def deploy(self, build, parameters):
        overrides = [f"{name}={value}" for name, value in parameters.items()]
        options = ["--parameter-overrides", *overrides] if overrides else []
        self.cloud.sam("deploy", "--template-file", build / "template.yaml", "--no-confirm-changeset", *options)
        self.outputs = self._read_outputs()

    def _read_outputs(self):
        (stack,) = self.cloud.client("cloudformation").describe_stacks(StackName=NAME)["Stacks"]
        return {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}

    def put(self, *events):
        self.cloud.put_events(*events)
        self.drain()

    def drain(self):
        """Waits for the queues in the order that work flows through them, and then for the outbox."""
        for name in ("NodeQueue", "EventQueue", "WorkQueue"):
            self.wait_for(name)
        eventually(self._notified, "the outbox to empty")

    def wait_for(self, queue):
        eventually(lambda: not self.waiting_in(queue), f"{queue} to empty", seconds=180)

    def waiting_in(self, queue):
        (url,) = (url for url in self._sqs.list_queues(QueueNamePrefix=NAME)["QueueUrls"] if queue in url)
        return self._waiting(url)

    def _notified(self):
        self.invoke("notifier")
        return not any(int(float(row["due"]["N"])) <= time.time() for row in self.rows() if "due" in row)

    def _attributes(self, url, *names):
        return self._sqs.get_queue_attributes(QueueUrl=url, AttributeNames=names)["Attributes"]

    def _waiting(self, url):
        counts = self._attributes(url, "ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible")
        return sum(map(int, counts.values()))

    def dead_letters(self):
        return sum(self._waiting(url) for key, url in self.outputs.items() if key.endswith("DeadLetters"))

    def invoke(self, function, event=None):
        reply = self.cloud.client("lambda").invoke(FunctionName=f"{NAME}-{function}", Payload=json.dumps(event or {}))
        assert "FunctionError" not in reply, reply["Payload"].read()
        return json.loads(reply["Payload"].read() or "null")

    def roles(self):
        return {role["RoleName"] for role in self.cloud.client("iam").list_roles()["Roles"]}

    def rows(self):
        return self._dynamodb.scan(TableName=self.outputs["Table"])["Items"]

    def findings(self, rule=""):
        cases = [json.loads(row["body"]["S"]) for row in self.rows() if row["sk"]["S"].startswith("finding#")]
        return [case["finding"] for case in cases if not case["closed_at"] and case["finding"]["rule"].startswith(rule)]
