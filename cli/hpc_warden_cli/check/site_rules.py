"""Runs a site's own rules on a draft. They are shown only what its file settles."""

from collections.abc import Iterator

from hpc_warden.model import facts
from hpc_warden.model.findings import Finding
from hpc_warden.rules import site
from hpc_warden.rules.before_deployment import COVERAGE_UNVERIFIED
from hpc_warden.rules.situation import Situation
from hpc_warden.site import wire
from hpc_warden.site.runner import SiteRules
from hpc_warden.site.wire import Unknown, Values
from hpc_warden_cli.check.doubts import Doubts
from hpc_warden_cli.check.drafts import Part
from hpc_warden_cli.check.remedies import how_to_settle
from hpc_warden_cli.check.subject import Located, Subject
from hpc_warden_cli.check.values import STACK_TAGS, Value

_RUNNING = Unknown("the running cluster")
_ELSEWHERE = "what is declared elsewhere"


def judge(rules: SiteRules, subject: Subject, doubts: Doubts) -> Iterator[Located]:
    cluster = subject.draft.cluster
    written = [part for part in subject.draft.everything if part.kind != "definition"]
    parts = list(map(_Shown(subject).part, written))
    situation = Situation(subject.occasion.evidence(subject.bare_snapshot(), subject.policy))
    by_name: dict[tuple[str, str], Part] = {(part.kind, subject.label(part)): part for part in written}

    def located(finding: Finding, part: Part = cluster) -> Located:
        return subject.locate(finding, part, Value())

    replies, broken = rules.judge(parts)
    for rule, reply in replies.items():
        for finding in site.findings(situation, rule, reply, parts):
            part = by_name[finding.kind, finding.resource]
            yield located(doubts.lowered(finding, part), part)
        if reply.depends_on and not reply.error:
            summary = (
                f"Whether {subject.target.name} passes {rule.id} is not known yet: it depends on {reply.depends_on}."
            )
            remedy, name = how_to_settle(reply.depends_on), subject.target.name
            yield located(situation.finding(COVERAGE_UNVERIFIED, name, summary, remedy, key=rule.id))
    yield from map(located, site.failures(situation, replies, broken))


def _unless_in_doubt(value: object, *spots: Value) -> object:
    doubt = next(filter(None, (spot.doubt for spot in spots)), None)
    return Unknown(doubt.unknown) if doubt else value


class _Shown:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._snapshot = subject, subject.bare_snapshot()
        subject.draft.fill(self._snapshot, subject.declared)
        self._parts = {part.id: part for part in subject.draft.everything}
        self._groups = {group.id: group for group in self._snapshot.value(facts.GROUPS)}
        self._labels = {id_: group.label for id_, group in self._groups.items()}
        self._queues = {queue.id: queue for queue in self._snapshot.value(facts.QUEUES)}
        self._images = site.Images(self._snapshot)

    def part(self, part: Part) -> wire.Part:
        assert part.kind != "definition"
        own = {"cluster": self._cluster, "queue": self._queue, "group": self._group}[part.kind](part)
        named = {"name": _unless_in_doubt(part.label, part.name), "status": _RUNNING}
        return wire.Part(part.kind, part.id, self._subject.label(part), Values.of(**named | own), self._tags(part))

    def _cluster(self, part: Part) -> dict[str, object]:
        subject, version = self._subject, part.spots.get("version", Value())
        is_elsewhere = not part.spots and part.name.unknown
        return {
            "name": part.name.text or subject.occasion.given.cluster or Unknown("name"),
            "platform": subject.draft.platform,
            "account": subject.target.account or Unknown("account"),
            "region": subject.target.region or Unknown("region"),
            "version": Unknown(_ELSEWHERE) if is_elsewhere else _unless_in_doubt(version.text, version),
            "is_whole": subject.draft.is_whole,
            # A cluster that wires its groups itself has no queue that a file declares.
            "queues": _RUNNING if "groups" in part.spots else (),
            "nodes": _RUNNING,
        }

    def _queue(self, part: Part) -> dict[str, object]:
        return {"groups": _unless_in_doubt(site.groups_in(self._queues[part.id], self._labels), part.spots["groups"])}

    def _group(self, part: Part) -> dict[str, object]:
        group, spots = self._groups[part.id], part.spots
        inherits_from = [self._parts[part.parent], self._subject.draft.cluster] if group.home else []
        image = next(filter(None, (each.spots.get("image") for each in (part, *inherits_from))), Value())
        return {
            "minimum": _count(spots["minimum"], group.minimum),
            "maximum": _count(spots["maximum"], group.maximum),
            "instance_types": _unless_in_doubt(group.instance_types, spots.get("types", Value())),
            "images": _unless_in_doubt(self._images.of(group) or [image.text] * bool(image.text), image),
        }

    def _tags(self, part: Part) -> Values:
        subject = self._subject
        if (tags := subject.tags.get(part.id)) is None:
            return Values(others=_ELSEWHERE if part.name.unknown and part.kind == "cluster" else "")
        takes_the_stacks = subject.document.stack_tags is None and (part.kind == "cluster" or not subject.is_one_config)
        others = tags.more.unknown if tags.more else STACK_TAGS if takes_the_stacks else ""
        return Values(tags.known, {key: value.unknown for key, value in tags.unknown.items()}, others)


def _count(spot: Value, default: int | None) -> object:
    return _unless_in_doubt(spot.number(), spot.expecting("[0-9]{1,9}")) if spot else default
