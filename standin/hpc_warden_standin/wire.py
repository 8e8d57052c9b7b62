"""HTTP requests into calls, and results and refusals into each protocol's replies."""

import json
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any
from xml.sax.saxutils import escape

from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.core.parse import PROTOCOL_PARSERS
from moto.core.request import Request, determine_request_protocol
from moto.core.routing import get_service_router
from moto.core.utils import get_service_model
from moto.iam.models import iam_backends

from .calls import Call
from .place import ACCOUNT_HEADER, Json
from .services.base import Refusal

Reply = tuple[int, dict[str, str], str | bytes]

_CREDENTIAL = re.compile(r"Credential=(?P<key>[^/]+)/\d+/(?P<region>[^/]+)/(?P<service>[^/]+)/")
_SERVICE_BY_SIGNING_NAME = {
    "elasticfilesystem": "efs",
    "elasticloadbalancing": "elbv2",
    "monitoring": "cloudwatch",
    "tagging": "resourcegroupstaggingapi",
}
# By access key: its account, which saves a search through all of them for every call.
_last_seen_in: dict[str, str] = {}


@dataclass(frozen=True)
class Exchange:
    """One parsed request, and the means to reply to it."""

    call: Call
    model: Any
    protocol: str

    def result(self, result: Json) -> Reply:
        if "json" in self.protocol:
            timestamp = iso if self.call.service == "pcs" else datetime.timestamp
            return 200, _headers("json"), json.dumps(without_nulls(result), default=timestamp)
        name, parts = self.call.operation, list[str]()
        if self.model.output_shape:
            _xml_writer(self.model.output_shape)(result, parts)
        body = "".join(parts) if self.protocol == "ec2" else f"<{name}Result>{''.join(parts)}</{name}Result>"
        return 200, _headers("xml"), f"<{name}Response>{body}</{name}Response>"

    def refusal(self, error: Refusal) -> Reply:
        if "json" in self.protocol:
            body = json.dumps({"__type": error.code, "message": error.message, **error.members})
            return error.status, _headers("json") | {"x-amzn-ErrorType": error.code}, body
        body = f"<Error><Code>{escape(error.code)}</Code><Message>{escape(error.message)}</Message></Error>"
        envelope = {"ec2": "<Response><Errors>{}</Errors></Response>", "query": "<ErrorResponse>{}</ErrorResponse>"}
        return error.status, _headers("xml"), envelope.get(self.protocol, "{}").format(body)


def parse(request: Request) -> Exchange | None:
    """None for an unsigned request, such as one for moto's dashboard."""
    credential = _CREDENTIAL.search(request.headers.get("Authorization", ""))
    if not credential:
        return None
    service = _SERVICE_BY_SIGNING_NAME.get(credential["service"], credential["service"])
    protocol = determine_request_protocol(get_service_model(service), request)
    path_params: Any = {}
    if protocol == "json":
        operation = request.headers["X-Amz-Target"].rpartition(".")[2]
    elif protocol in ("ec2", "query"):
        operation = request.values["Action"]
    else:
        route, path_params = get_service_router(service).match(request)
        operation = route.name
    model = get_service_model(service).operation_model(operation)
    parts: Any = {
        "method": request.method,
        "values": request.values,
        "headers": request.headers,
        "body": request.data,
        "url_path": request.path,
        "url_params": path_params,
    }
    params = PROTOCOL_PARSERS[protocol](model).parse(parts)
    account, role = _identity(credential["key"])
    account = request.headers.get(ACCOUNT_HEADER, account)
    return Exchange(Call(account, credential["region"], service, operation, params, role), model, protocol)


def _identity(access_key: str) -> tuple[str, str | None]:
    for account in [_last_seen_in[access_key]] if access_key in _last_seen_in else list(iam_backends):
        for iam in list(iam_backends[account].values()):
            if key := iam.access_keys.get(access_key):
                _last_seen_in[access_key] = account
                return account, key.role_arn and key.role_arn.rpartition("/")[2]
    return DEFAULT_ACCOUNT_ID, None


def _headers(kind: str) -> dict[str, str]:
    return {"Content-Type": f"application/{kind}", "x-amzn-RequestId": str(uuid.uuid4())}


def iso(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: without_nulls(member) for name, member in value.items() if member is not None}
    return [without_nulls(member) for member in value] if isinstance(value, list) else value


@cache
def _xml_writer(shape: Any) -> Callable[[Any, list[str]], None]:
    """moto's serializer visits every member of a shape; visiting only those present keeps large fleets quick."""

    @cache
    def element(name: str) -> tuple[str, Callable[[Any, list[str]], None], str]:
        member = shape.member if shape.type_name == "list" else shape.members[name]
        tag = member.serialization.get("name", name)
        return f"<{tag}>", _xml_writer(member), f"</{tag}>"

    def nested(value: Any, parts: list[str]) -> None:
        for name, member in value.items() if isinstance(value, dict) else (("member", item) for item in value):
            if member is not None:
                opening, write, closing = element(name)
                parts.append(opening)
                write(member, parts)
                parts.append(closing)

    if shape.type_name in ("structure", "list"):
        return nested
    text: Any = {"string": escape, "timestamp": iso}.get(shape.type_name, json.dumps)
    return lambda value, parts: parts.append(text(value))
