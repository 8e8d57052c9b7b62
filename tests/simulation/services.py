"""The few operations that the stand-in leaves to moto, in memory. Any other operation is refused."""

import io
import json
import time
from dataclasses import dataclass

from hpc_warden_standin.place import now
from hpc_warden_standin.services import catalogue, cloudwatch, sns
from hpc_warden_standin.services.base import Refusal, Service
from tests.simulation.dynamodb import DynamoDb


@dataclass(eq=False)
class Queued:
    body: str
    visible_at: float
    group: str = ""
    receives: int = 0


@dataclass
class Subscription:
    arn: str
    topic: str
    protocol: str
    endpoint: str
    attributes: dict


class Sqs(Service):
    """The work queue, which is FIFO."""

    def __init__(self, place):
        super().__init__(place)
        self.messages, self._sent = [], {}

    def send_message_batch(self, params):
        entries = self.at_most(10, params["Entries"])
        if not entries or len({entry["Id"] for entry in entries}) < len(entries):
            raise self.invalid("A batch needs entries with distinct ids")
        for entry in entries:
            if time.time() - self._sent.get(entry["MessageDeduplicationId"], 0) > 300:
                self._sent[entry["MessageDeduplicationId"]] = time.time()
                self.messages.append(Queued(entry["MessageBody"], time.time(), entry["MessageGroupId"]))
        return {"Successful": [{"Id": entry["Id"]} for entry in entries]}


class Sns(sns.Sns):
    def __init__(self, place):
        super().__init__(place)
        self._subscribed = []
        # The addresses that the last message was delivered to.
        self.reached = []

    def _subscriptions(self, topic):
        return [each for each in self._subscribed if each.topic == topic]

    def subscribe(self, params):
        super().subscribe(params)
        topic, address = params["TopicArn"], params["Endpoint"]
        if all(each.endpoint != address for each in self._subscriptions(topic)):
            arn = f"{topic}:{self.place.new_uuid()}"
            self._subscribed.append(Subscription(arn, topic, params["Protocol"], address, params["Attributes"]))
        return {"SubscriptionArn": "pending confirmation"}

    def has_confirmed(self, address):
        return any(
            each.endpoint == address and (each.topic, address) not in self.unconfirmed for each in self._subscribed
        )

    def unsubscribe(self, params):
        self._subscribed = [each for each in self._subscribed if each.arn != params["SubscriptionArn"]]
        return {}

    def list_subscriptions_by_topic(self, params):
        return super().list_subscriptions_by_topic(params) or {"Subscriptions": []}

    def publish(self, params):
        self.inboxes.clear()
        super().publish(params)
        self.reached = list(self.inboxes)
        return {"MessageId": self.place.new_uuid()}


class CloudWatch(cloudwatch.CloudWatch):
    def describe_alarms(self, params):
        return super().describe_alarms(params) or {"MetricAlarms": []}

    def get_metric_statistics(self, params):
        return {"Label": params["MetricName"], "Datapoints": []}


class Events(Service):
    checks_model = True

    def put_events(self, params):
        self.at_most(10, params["Entries"])
        if sum(len(entry["Detail"].encode()) for entry in params["Entries"]) > 256 * 1024:
            raise self.invalid("Total size of the entries in the request is over the limit.")
        return {"FailedEntryCount": 0, "Entries": [{"EventId": self.place.new_uuid()} for _ in params["Entries"]]}


class Lambda(Service):
    waiting = 0

    def invoke(self, params):
        if params.get("InvocationType") != "Event":
            raise Refusal("ResourceNotFoundException", "Function not found", 404)
        self.waiting += 1
        return {"StatusCode": 202}


class Sts(Service):
    """Grants every role, so that the code's own guard, and not IAM, has to keep a duty off."""

    def get_caller_identity(self, _):
        return {"Account": self.place.account, "Arn": self.place.arn("iam", "user/operator"), "UserId": "operator"}

    def assume_role(self, params):
        keys = {"AccessKeyId": params["RoleArn"], "SecretAccessKey": "testing", "SessionToken": "testing"}
        return {"Credentials": keys | {"Expiration": now(3600)}}


class S3(Service):
    def __init__(self, place):
        super().__init__(place)
        self._buckets = {}

    def list_buckets(self, _):
        return {"Buckets": [{"Name": name} for name in self._buckets]}

    def create_bucket(self, params):
        self._buckets[params["Bucket"]] = {}
        return {}

    def put_bucket_versioning(self, _):
        return {}

    def put_object(self, params):
        version, objects = self.place.new_id("v"), self._buckets[params["Bucket"]]
        objects[params["Key"], version] = objects[params["Key"], None] = params["Body"].encode()
        return {"VersionId": version}

    def get_object(self, params):
        body = self._buckets.get(params["Bucket"], {}).get((params["Key"], params.get("VersionId")))
        if body is None:
            raise Refusal("NoSuchKey", "The specified key does not exist.", 404)
        return {"Body": io.BytesIO(body), "ContentLength": len(body)}


class Iam(Service):
    def __init__(self, place):
        super().__init__(place)
        self._profiles, self._roles = {}, {}

    def create_role(self, params):
        # botocore decodes the document in a reply.
        name, trust = params["RoleName"], json.loads(params["AssumeRolePolicyDocument"])
        self._roles[name] = {"RoleName": name, "Arn": self.place.arn("iam", f"role/{name}")}
        self._roles[name]["AssumeRolePolicyDocument"] = trust
        return {}

    def list_roles(self, _):
        return {"Roles": list(self._roles.values())}

    def get_role(self, params):
        if params["RoleName"] not in self._roles:
            raise Refusal("NoSuchEntity", "The role cannot be found.", 404)
        return {"Role": self._roles[params["RoleName"]]}

    def create_instance_profile(self, params):
        name = params["InstanceProfileName"]
        self._profiles[name] = {"Arn": self.place.arn("iam", f"instance-profile/{name}"), "Roles": []}
        return self.get_instance_profile(params)

    def add_role_to_instance_profile(self, params):
        self._profiles[params["InstanceProfileName"]]["Roles"].append({"RoleName": params["RoleName"]})
        return {}

    def get_instance_profile(self, params):
        if params["InstanceProfileName"] not in self._profiles:
            raise Refusal("NoSuchEntity", "Instance Profile cannot be found.", 404)
        return {"InstanceProfile": self._profiles[params["InstanceProfileName"]]}


class SecretsManager(Service):
    def __init__(self, place):
        super().__init__(place)
        self._secrets = set()

    def create_secret(self, params):
        self._secrets.add(arn := self.place.arn("secretsmanager", f"secret:{params['Name']}-abcdef"))
        return {"ARN": arn, "VersionId": self.place.new_uuid()}

    def describe_secret(self, params):
        if params["SecretId"] not in self._secrets:
            raise Refusal("ResourceNotFoundException", "Secrets Manager can't find the specified secret.")
        return {"ARN": params["SecretId"]}


class Services(catalogue.Services):
    def __init__(self, place):
        super().__init__(place)
        for kind in (DynamoDb, Sqs, Sns, CloudWatch, Events, Lambda, Sts, S3, Iam, SecretsManager):
            setattr(self, kind.__name__.lower(), kind(place))
