"""What IAM is asked when a call is made: an action, a resource and condition keys, once for each thing it touches."""

import re

_PREFIXES = {"efs": "elasticfilesystem", "elbv2": "elasticloadbalancing"}
_ACTIONS = {"Invoke": "InvokeFunction", "SendMessageBatch": "SendMessage", "TransactWriteItems": "PutItem"}
_EC2_KINDS = {"i": "instance", "vol": "volume", "eni": "network-interface"}
_EC2_KINDS |= {"eipalloc": "elastic-ip", "cr": "capacity-reservation"}


def action_for(service, operation):
    return f"{_PREFIXES.get(service, service)}:{_ACTIONS.get(operation, operation)}"


def needs(call, key_of):
    """`key_of` gives a topic's key."""
    action = action_for(call.service, "GetObjectVersion" if "VersionId" in call.params else call.operation)
    for resource in _resources(call):
        yield action, resource, _context(call.params)
    if call.operation == "DescribeStacks" and "StackName" not in call.params:
        yield "cloudformation:ListStacks", "*", {}
    if call.operation == "Publish":
        topic = call.params["TopicArn"]
        yield from ((action, key_of(topic), through_sns(topic)) for action in ("kms:Decrypt", "kms:GenerateDataKey"))


def through_sns(topic):
    region = topic.split(":")[3]
    return {"kms:ViaService": f"sns.{region}.amazonaws.com", "kms:EncryptionContext:aws:sns:topicArn": topic}


def _resources(call):
    """A call that is not listed here passes only under a grant for every resource."""

    def arn(resource):
        return f"arn:aws:{call.service}:{call.region}:{call.account}:{resource}"

    match call.service, call.params:
        case "batch", {"jobQueue": queue, "computeEnvironmentOrder": order}:
            return [queue, *(entry["computeEnvironment"] for entry in order)]
        case "dynamodb", {"TableName": table, "IndexName": index}:
            return [arn(f"table/{table}/index/{index}")]
        case "dynamodb", {"TableName": table}:
            return [arn(f"table/{table}")]
        case "dynamodb", {"RequestItems": tables}:
            return [arn(f"table/{table}") for table in tables]
        case "dynamodb", {"TransactItems": items}:
            return [arn(f"table/{item['Put']['TableName']}") for item in items]
        case "ec2", {"Resources": ids}:
            return [arn(f"{_EC2_KINDS[id_.partition('-')[0]]}/{id_}") for id_ in ids]
        case "efs", {"ResourceId": id_}:
            return [f"arn:aws:elasticfilesystem:{call.region}:{call.account}:file-system/{id_}"]
        case "elbv2", {"ResourceArns": arns}:
            return arns
        case "events", {"Entries": entries}:
            return [arn(f"event-bus/{entry.get('EventBusName', 'default')}") for entry in entries]
        case "iam", {"RoleName": name}:
            return [f"arn:aws:iam::{call.account}:role/{name}"]
        case "kms", {"KeyId": key}:
            return [key if key.startswith("arn:") else arn(f"key/{key}")]
        case "lambda", {"FunctionName": name}:
            return [arn(f"function:{name}")]
        case "logs", {"logGroupName": name}:
            return [arn(f"log-group:{name}:*")]
        case "pcs", {"clusterIdentifier": cluster, **rest}:
            children = {"queueIdentifier": "queue", "computeNodeGroupIdentifier": "computenodegroup"}
            paths = ["", *(f"/{kind}/{rest[key]}" for key, kind in children.items() if key in rest)]
            return [arn(f"cluster/{cluster}{path}") for path in paths]
        case "s3", {"Bucket": bucket, "Key": key}:
            return [f"arn:aws:s3:::{bucket}/{key}"]
        case "sagemaker", {"TrainingPlanName": name}:
            return [arn(f"training-plan/{name}")]
        case "sns", {"SubscriptionArn": subscription}:
            return [subscription.rpartition(":")[0]]
        case "sqs", {"QueueUrl": url}:
            return [arn(url.rpartition("/")[2])]
    by_arn = ("resourceArn", "ResourceArn", "ResourceARN", "RoleArn", "SecretId", "TopicArn")
    return [next((call.params[name] for name in by_arn if name in call.params), "*")]


def _context(parameters):
    tags = next((parameters[name] for name in ("Tags", "tags", "TagKeys", "tagKeys") if name in parameters), [])
    keys = [tag if isinstance(tag, str) else tag.get("Key") or tag["key"] for tag in tags]
    item = parameters.get("Key")
    leading = [next(iter(item.values()))["S"]] if isinstance(item, dict) else []
    return {
        "aws:TagKeys": keys,
        "dynamodb:Attributes": _attributes(parameters) if leading else [],
        "dynamodb:LeadingKeys": leading,
        "sns:Protocol": parameters.get("Protocol", []),
    }


def _attributes(parameters):
    """The key's attributes, and the first name of each path in an expression."""
    expressions = " ".join(value for name, value in parameters.items() if name.endswith("Expression"))
    words = set(re.findall(r"(?<![.:#\w])#?\w+(?![\w(])", expressions)) - {"SET", "AND", "OR"}
    return [*parameters["Key"], *(parameters.get("ExpressionAttributeNames", {}).get(word, word) for word in words)]
