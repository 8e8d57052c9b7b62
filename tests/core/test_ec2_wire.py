"""Our ways with EC2's requests and replies give what botocore's do."""

import re

import boto3
import botocore.session
import pytest
from botocore.parsers import EC2QueryParser

from hpc_warden.aws.access import new_session
from hpc_warden.aws.ec2_wire import Parsers
from slim_layer import declarations

MODEL = botocore.session.get_session().get_service_model("ec2")
OPERATIONS = sorted({each.name for each in declarations() if each.service == "ec2" and each.name.startswith("Desc")})
NAMESPACE = ' xmlns="http://ec2.amazonaws.com/doc/2016-11-15/"'
TEXT = {"string": " a &amp; \u00e9 ", "boolean": "true", "timestamp": "2027-01-02T03:04:05.000Z", "blob": "YQ=="}


def example(shape):
    """Every member, with an element that the model lacks and the white space that EC2 indents with."""
    assert not {"flattened", "xmlAttribute", "location"} & shape.serialization.keys()
    assert not shape.metadata.get("union")
    if shape.type_name == "list":
        return f"\n <item>{example(shape.member)}</item>" * 2
    if shape.type_name != "structure":
        return TEXT.get(shape.type_name, "7")
    members = {member.serialization.get("name", name): example(member) for name, member in shape.members.items()}
    return "".join(f"\n <{tag}>{content}</{tag}>" for tag, content in (members | {"newer": "<a>b</a>"}).items())


@pytest.mark.parametrize("operation", OPERATIONS)
def test_both_parsers_agree(operation):
    shape = MODEL.operation_model(operation).output_shape
    full = example(shape)
    emptied = re.sub(r"(\n <item>[^<]*</item>)+", "", full).replace(TEXT["string"], "")
    for namespace, content in ((NAMESPACE, full), ("", full), (NAMESPACE, emptied), (NAMESPACE, "")):
        body = f"<{operation}Response{namespace}><requestId>1</requestId>{content}</{operation}Response>"
        response = {"status_code": 200, "headers": {}, "body": body.encode()}
        assert Parsers().create_parser("ec2").parse(response, shape) == EC2QueryParser().parse(response, shape)


def test_a_request_is_encoded_as_botocore_would(site):
    (node,) = site.launch()
    tags, sent = {"a b&c=d": "\u00e9 +%/\U0001f600", "empty": ""}, []
    for session in (new_session(), boto3.Session()):
        client = session.client("ec2", site.region)
        client.meta.events.register_first("request-created", lambda request, **_: sent.append(request))
        client.create_tags(Resources=[node.id], Tags=[{"Key": key, "Value": value} for key, value in tags.items()])
        assert site.tags(node.id).items() >= tags.items()

    ours, theirs = ((request.body, request.headers["Content-Type"]) for request in sent)
    assert ours == theirs
