"""How a message goes out: by email, to chat, as an event, and along a route."""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from msgspec import Struct, structs

from hpc_warden.aws.access import Access
from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import Rejected
from hpc_warden.aws.operations import Nothing, Operation, Pascal
from hpc_warden.model.changes import Change
from hpc_warden.model.findings import CHAT, EMAIL, EVENTS, Finding
from hpc_warden.model.targets import ACCOUNT
from hpc_warden.notify.addresses import AddressBook
from hpc_warden.policy.notifications import is_topic
from hpc_warden.text import clipped, listed, printable

Attributes = Mapping[str, str | Sequence[str]]

# SNS takes 256 KiB in all, and a subject of under 100 printable ASCII characters.
_BODY_BYTES, _ATTRIBUTE_BYTES, _SUBJECT_LENGTH = 120_000, 30_000, 99
# EventBridge takes ten events in a call, and 256 KiB.
MOST_EVENTS, _EVENTS_BYTES = 10, 250_000


class _EntryResult(Pascal):
    event_id: str = ""
    error_code: str = ""


class _Put(Pascal):
    failed_entry_count: int = 0
    entries: tuple[_EntryResult, ...] = ()


_PUBLISH = Operation("sns", "Publish", Nothing)
_PUT_EVENTS = Operation("events", "PutEvents", _Put)


class Message(Struct, frozen=True, kw_only=True):
    id: str
    """The same when a crash repeats the message."""
    subject: str
    tag: str = ""
    """Ends the subject in brackets, however much of the rest is cut."""
    paragraphs: list[str]
    facts: dict[str, str] = {}
    attributes: Attributes
    """What a subscription can filter on."""
    thread: str
    detail_type: str = ""
    detail: dict[str, Any] = {}

    def title(self, length: int) -> str:
        ending = f" ({self.tag})" if self.tag else ""
        return clipped(self.subject, length - len(ending)) + ending

    @property
    def text(self) -> str:
        body = "\n\n".join(map(printable, self.paragraphs)).encode()[:_BODY_BYTES].decode(errors="ignore")
        return "\n".join([body, "", *(f"{name}: {value}" for name, value in self.footer.items())])

    @property
    def footer(self) -> dict[str, str]:
        return {name: printable(value) for name, value in (self.facts | {"Message": self.id}).items() if value}


def whereabouts(about: Finding | Change, owner: str) -> dict[str, str]:
    """The facts that every message begins with."""
    return {
        "Cluster": f"{about.cluster} ({about.platform})" if about.platform != ACCOUNT else "",
        "Account": " ".join(filter(None, (about.account, about.region))),
        "Owner": owner,
    }


def attributes_of(about: Finding | Change, **others: str) -> dict[str, str]:
    return {name: getattr(about, name) for name in ("platform", "account", "region", "cluster")} | others


def _publish(aws: Aws, topic: str, message: Message, body: str, **more: str) -> None:
    prefix = "[hpc-warden] "
    ascii_only = unicodedata.normalize("NFKD", printable(message.subject)).encode("ascii", "ignore").decode()
    aws.call(
        _PUBLISH,
        TopicArn=topic,
        Subject=prefix + structs.replace(message, subject=ascii_only).title(_SUBJECT_LENGTH - len(prefix)),
        Message=body,
        MessageAttributes={name: _attribute(value) for name, value in {**message.attributes, **more}.items()},
    )


def _attribute(value: str | Sequence[str]) -> dict[str, str]:
    """SNS takes no empty one. A filter matches a list if it matches any of its values."""
    given = [value] if isinstance(value, str) else value
    values = list(dict.fromkeys(printable(each).strip() or "none" for each in given))
    if len(values) == 1:
        return {"DataType": "String", "StringValue": values[0]}
    sizes = accumulate(len(json.dumps(each)) + 2 for each in values)
    fitting = [each for each, size in zip(values, sizes, strict=True) if size <= _ATTRIBUTE_BYTES]
    return {"DataType": "String.Array", "StringValue": json.dumps(fitting)}


def _for_chat(message: Message) -> str:
    """Amazon Q Developer's custom notification, which Slack and Teams render as Markdown."""
    title = clipped(_inert(message.title(200)), 250)
    return json.dumps(
        {
            "version": "1.0",
            "source": "custom",
            "id": message.id,
            "content": {
                "textType": "client-markdown",
                "title": title,
                "description": clipped("\n\n".join(map(_inert, message.paragraphs)), 8000),
            },
            "metadata": {
                "threadId": message.thread,
                "summary": title,
                "additionalContext": {name: _inert(value) for name, value in message.footer.items()},
            },
        }
    )


def _inert(text: str) -> str:
    """Keeps a name or a reason from pinging a channel or posing as a link, by a zero-width space in the markup."""
    return re.sub(r"<|\](?=\()|(?<!\w)@", "\\g<0>\u200b", printable(text))


class Channels(Struct, frozen=True):
    access: Access
    topic: str
    chat_topic: str
    addresses: AddressBook

    @classmethod
    def of(cls, access: Access, topic: str, chat_topic: str, route_topic: str) -> "Channels":
        return cls(access, topic, chat_topic, AddressBook(access.own, route_topic))

    def send(self, destination: str, message: Message) -> None:
        own = self.access.own
        if destination == EMAIL:
            _publish(own, self.topic, message, message.text)
        elif destination == CHAT:
            _publish(own, self.chat_topic, message, _for_chat(message))
        elif destination == EVENTS:
            list(self.put_events([message]))
        elif is_topic(destination):
            _publish(self.access.in_region(destination.split(":")[3]).own, destination, message, message.text)
        else:
            self.addresses.require_confirmed(destination)
            _publish(own, self.addresses.topic, message, message.text, to=destination)

    def put_events(self, messages: Sequence[Message]) -> Iterator[int]:
        """Yields the position of each that went out, and then raises if any did not."""
        for batch in _batches(list(map(_entry, messages))):
            reply = self.access.own.call(_PUT_EVENTS, Entries=list(batch.values()))
            # A refused entry still comes back as HTTP 200.
            if not reply.failed_entry_count:
                yield from batch
                continue
            if len(reply.entries) == len(batch):
                yield from (position for position, each in zip(batch, reply.entries, strict=True) if each.event_id)
            codes = dict.fromkeys(each.error_code for each in reply.entries if each.error_code)
            raise Rejected(f"PutEvents: {listed(list(codes))}")


def _entry(message: Message) -> dict[str, str]:
    detail = {"schema": 1, "id": message.id} | message.detail
    return {"Source": "hpc-warden", "DetailType": message.detail_type, "Detail": json.dumps(detail)}


def _batches(entries: list[dict[str, str]]) -> list[dict[int, dict[str, str]]]:
    """Each has its entries by their position among all."""
    batches: list[dict[int, dict[str, str]]] = []
    room = 0
    for position, entry in enumerate(entries):
        size = sum(map(len, entry.values()))
        if size > room or len(batches[-1]) == MOST_EVENTS:
            batches.append({})
            room = _EVENTS_BYTES
        batches[-1][position] = entry
        room -= size
    return batches
