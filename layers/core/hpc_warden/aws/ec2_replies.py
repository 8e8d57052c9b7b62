"""A quicker way through EC2's replies. botocore's own is most of the time that reading a fleet takes."""

from functools import lru_cache
from typing import Any
from xml.etree.ElementTree import Element

from botocore.model import Shape, StructureShape
from botocore.parsers import EC2QueryParser, ResponseParser, ResponseParserFactory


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
            else:
                parsed[name] = self._parse_shape(member, child)
        return parsed


@lru_cache(maxsize=1024)
def _members(shape: StructureShape, tag: str) -> dict[str, tuple[str, Any]]:
    """By the tag of each one's element, which is in the same namespace as its parent's."""
    namespace = tag[: tag.find("}") + 1]
    members: dict[str, Shape] = shape.members
    return {namespace + each.serialization.get("name", name): (name, each) for name, each in members.items()}
