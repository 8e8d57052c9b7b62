"""Quicker ways to write EC2's requests and read its replies. botocore's own are most of the time that a fleet takes."""

import re
from functools import lru_cache
from typing import Any
from urllib.parse import quote_plus
from xml.etree.ElementTree import Element

from botocore.model import Shape, StructureShape
from botocore.parsers import EC2QueryParser, ResponseParser, ResponseParserFactory

_UNRESERVED = re.compile(r"[A-Za-z0-9_.~-]*")


def encode_body(**event: Any) -> None:
    """botocore would encode a thousand ids once to sign them and again to send them."""
    request = event["params"]
    pairs = request["body"].items()
    request["body"] = "&".join([f"{name}={_quoted(str(value))}" for name, value in pairs]).encode()


def _quoted(value: str) -> str:
    """Nearly all are ids, which need no quoting. The names come from the model, and never do."""
    return value if _UNRESERVED.fullmatch(value) else quote_plus(value)


class Parsers(ResponseParserFactory):
    def __init__(self, **defaults: Any) -> None:
        super().__init__()
        self.set_parser_defaults(**defaults)
        self._ec2 = _Parser(**defaults)

    def create_parser(self, protocol_name: str) -> ResponseParser:
        return self._ec2 if protocol_name == "ec2" else super().create_parser(protocol_name)


class _Parser(EC2QueryParser):
    """It gives what botocore's does, which a test checks. EC2 has no unions, attributes or flattened lists."""

    _parse_shape: Any

    def _handle_structure(self, shape: StructureShape, node: Element) -> dict[str, Any]:
        """botocore works out each member's name again for every element, and strips the namespace from each child."""
        members = _members(shape, node.tag)
        parsed: dict[str, Any] = {}
        for child in node:
            if child.tag not in members:
                continue
            name, member = members[child.tag]
            if member.type_name == "string":
                parsed[name] = child.text or ""
            elif member.type_name == "structure":
                parsed[name] = self._handle_structure(member, child)
            elif member.type_name == "list" and member.member.type_name == "structure":
                parsed[name] = [self._handle_structure(member.member, item) for item in child]
            else:
                parsed[name] = self._parse_shape(member, child)
        return parsed


@lru_cache(maxsize=1024)
def _members(shape: StructureShape, tag: str) -> dict[str, tuple[str, Any]]:
    """By the tag of each one's element, which is in the same namespace as its parent's."""
    namespace = tag[: tag.find("}") + 1]
    members: dict[str, Shape] = shape.members
    return {namespace + each.serialization.get("name", name): (name, each) for name, each in members.items()}
