"""Evaluates a template's parameters, conditions and functions, so that tests see what CloudFormation would create."""

import re
from pathlib import Path

from cfnlint.decode import cfn_yaml

from tests.template.iam import listed

ROOT = Path(__file__).parents[2]
ACCOUNT, REGION, NAME = "123456789012", "us-east-1", "hpc-warden"
ALL_DUTIES = {"EnforceTags": "true", "EnforceMappings": "true", "EnforceVersions": "true"}

_ABSENT = object()
_ARNS = {
    "AWS::CloudWatch::Alarm": "cloudwatch:{region}:{account}:alarm:{name}",
    "AWS::DynamoDB::Table": "dynamodb:{region}:{account}:table/{name}",
    "AWS::IAM::Role": "iam::{account}:role/{name}",
    "AWS::KMS::Key": "kms:{region}:{account}:key/{name}",
    "AWS::Logs::LogGroup": "logs:{region}:{account}:log-group:{name}:*",
    "AWS::S3::Bucket": "s3:::{name}",
    "AWS::Serverless::Function": "lambda:{region}:{account}:function:{name}",
    "AWS::SNS::Topic": "sns:{region}:{account}:{name}",
    "AWS::SQS::Queue": "sqs:{region}:{account}:{name}",
}
_NAME_PROPERTIES = ("Name", "RoleName", "FunctionName", "AlarmName")


class Stack:
    """A resource whose name AWS would generate is called by its logical id, or by its entry in `names`."""

    def __init__(self, path, parameters, account=ACCOUNT, region=REGION, partition="aws", names=None):
        self.source = cfn_yaml.load(ROOT / path)
        self._place, self._names = {"account": account, "region": region}, names or {}
        declared = self.source["Parameters"]
        assert parameters.keys() <= declared.keys()
        self._values = {name: parameters[name] if name in parameters else p["Default"] for name, p in declared.items()}
        self._values |= {
            "AWS::AccountId": account,
            "AWS::NoValue": _ABSENT,
            "AWS::Partition": partition,
            "AWS::Region": region,
            "AWS::StackName": NAME,
        }
        self.globals = self._evaluate(self.source.get("Globals", {}))
        self.outputs = {name: self._evaluate(output["Value"]) for name, output in self.source["Outputs"].items()}
        self.resources = {
            name: resource | {"Properties": self._evaluate(resource.get("Properties", {}))}
            for name, resource in self.source["Resources"].items()
            if "Condition" not in resource or self._holds(resource["Condition"])
        }

    def __getitem__(self, name):
        return self.resources[name]["Properties"]

    def of_type(self, kind):
        return {name: self[name] for name, resource in self.resources.items() if resource["Type"] == f"AWS::{kind}"}

    def arn(self, name):
        pattern = _ARNS[self.source["Resources"][name]["Type"]]
        return f"arn:{self._values['AWS::Partition']}:{pattern.format(name=self._name(name), **self._place)}"

    def waits_for(self, name):
        """Every resource that CloudFormation finishes before it starts on this one."""
        resource = self.source["Resources"][name]
        direct = {*listed(resource.get("DependsOn", [])), *references(resource)} & self.resources.keys()
        return direct.union(*map(self.waits_for, direct))

    def _name(self, name):
        properties = self.source["Resources"][name]["Properties"]
        given = next((properties[key] for key in _NAME_PROPERTIES if key in properties), None)
        return self._evaluate(given) if given else self._names.get(name, name)

    def _holds(self, condition):
        return self._evaluate(self.source["Conditions"][condition])

    def _refer(self, reference):
        name, _, attribute = reference.partition(".")
        if name in self._values:
            return self._values[name]
        by_arn = attribute == "Arn" or self.source["Resources"][name]["Type"] == "AWS::SNS::Topic"
        return self.arn(name) if by_arn else self._name(name)

    def _evaluate(self, node):
        match node:
            case {"Ref": name}:
                return self._refer(name)
            case {"Fn::GetAtt": parts}:
                return self._refer(".".join(parts))
            case {"Fn::Sub": text}:
                return re.sub(r"\$\{(.+?)}", lambda found: str(self._refer(found[1])), text)
            case {"Fn::If": [condition, then, otherwise]}:
                return self._evaluate(then if self._holds(condition) else otherwise)
            case {"Condition": str(condition)}:
                return self._holds(condition)
            case dict() if any(key.startswith("Fn::") for key in node):
                ((function, arguments),) = node.items()
                return _FUNCTIONS[function.removeprefix("Fn::")](*self._evaluate(arguments))
            case dict():
                return {key: value for key in node if (value := self._evaluate(node[key])) is not _ABSENT}
            case list():
                return [value for item in node if (value := self._evaluate(item)) is not _ABSENT]
        return str(node) if isinstance(node, str) else node


def references(node):
    """The parameters and resources that a part of a template names."""
    match node:
        case {"Ref": name} | {"Fn::GetAtt": [name, *_]}:
            yield name
        case {"Fn::Sub": text}:
            yield from re.findall(r"\$\{([\w:]+)", text)
        case dict() | list():
            for child in node.values() if isinstance(node, dict) else node:
                yield from references(child)


_FUNCTIONS = {
    "And": lambda *terms: all(terms),
    "Equals": lambda left, right: left == right,
    "Join": lambda separator, items: separator.join(items),
    "Not": lambda term: not term,
    "Or": lambda *terms: any(terms),
    "Select": lambda index, items: items[index],
    "Split": lambda separator, text: text.split(separator),
}


def hub(parameters=None, **options):
    return Stack("template.yaml", parameters or {}, **options)


def spoke(parameters=None, **options):
    """Takes the hub's parameters, and gets those that the hub hands to its own account."""
    return Stack("stacks/spoke.yaml", hub(parameters)["Home"]["Parameters"], **options)


def probe(partition="aws", path="stacks/slurm-probe.yaml", **options):
    parameters = {
        "ClusterId": "pcs_2h5j8l1z4v",
        "JwtSecretArn": f"arn:{partition}:secretsmanager:{REGION}:{ACCOUNT}:secret:pcs!jwt-AbCdEf",
        "SubnetIds": ["subnet-1"],
        "SecurityGroupIds": ["sg-1"],
    }
    return Stack(path, parameters, partition=partition, **options)


def every_stack(**options):
    return [hub(ALL_DUTIES, **options), spoke(ALL_DUTIES, **options), probe(**options)]
