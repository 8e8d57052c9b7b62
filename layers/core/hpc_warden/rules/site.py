"""Shows a cluster to a site's own rules, and turns their replies into findings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from hpc_warden.model import facts
from hpc_warden.model.findings import SITE, Finding, Rule
from hpc_warden.model.resources import Group, Queue
from hpc_warden.model.snapshot import Fact, Snapshot
from hpc_warden.model.verdicts import Existing, Healthy, NodesSeen, Subject
from hpc_warden.rules.checks import Verdicts
from hpc_warden.rules.situation import Situation
from hpc_warden.site.wire import Part, Reply, Reported, Unknown, Values
from hpc_warden.text import quoted

T = TypeVar("T")

ERROR = Rule(
    f"{SITE}error",
    "warning",
    "One of the site's own rules raised an error, ran out of time or could not be loaded. "
    "It is sent at once if that rule is urgent.",
    "What that rule checks is not known to be fine. Its earlier findings stay open.",
)
_UNREAD = "what could not be read"
_MOST_SENTENCES = 3


def parts_of(snapshot: Snapshot, now: float) -> list[Part]:
    def if_read(value: T, *needed: Fact[Any]) -> T | Unknown:
        return Unknown(_UNREAD) if snapshot.lacks(*needed) else value

    def tags_of(id_: str) -> Values:
        return Values(tags[id_]) if id_ in tags else Values(others=_UNREAD if snapshot.lacks(facts.TAGGABLES) else "")

    target, cluster, release = snapshot.target, snapshot.value(facts.CLUSTER), snapshot.value(facts.RELEASE)
    tags = {taggable.id: taggable.tags for taggable in snapshot.value(facts.TAGGABLES)}
    labels = {group.id: group.label for group in snapshot.value(facts.GROUPS)}
    own = Values.of(
        name=target.name,
        platform=target.platform,
        account=target.account,
        region=target.region,
        status=if_read(cluster.status if cluster else "", facts.CLUSTER),
        version=if_read(release.version if release else "", facts.RELEASE),
        is_whole=True,
        queues=if_read((), facts.QUEUES),
        groups=if_read((), facts.GROUPS),
        nodes=if_read((), facts.NODES),
    )
    own_tags = Values(others=_UNREAD) if snapshot.lacks(facts.TAGS) else Values(snapshot.value(facts.TAGS))
    parts = [Part("cluster", target.id, target.name, own, own_tags)]
    for queue in snapshot.value(facts.QUEUES):
        fields = Values.of(
            name=queue.label, status=queue.status, groups=if_read(groups_in(queue, labels), facts.GROUPS)
        )
        parts.append(Part("queue", queue.id, queue.label, fields, tags_of(queue.id)))
    images = Images(snapshot)
    for group in snapshot.value(facts.GROUPS):
        fields = Values.of(
            name=group.label,
            status=group.status,
            minimum=group.minimum,
            maximum=group.maximum,
            instance_types=group.instance_types,
            images=if_read(images.of(group), facts.IMAGE_USES, facts.TEMPLATE_IMAGES),
        )
        parts.append(Part("group", group.id, group.label, fields, tags_of(group.id)))
    for node in (node for node in snapshot.value(facts.NODES) if node.alive):
        fields = Values.of(
            id=node.id,
            group=if_read(labels.get(node.group, ""), facts.GROUPS),
            status="running" if node.running else node.status or "not running",
            instance_type=node.instance_type,
            image=node.image,
            age=max(0, now - node.launched_at) if node.launched_at else Unknown("its launch time"),
        )
        parts.append(Part("node", node.id, labels.get(node.group, target.name), fields, Values(node.tags or {})))
    return parts


def groups_in(queue: Queue, labels: dict[str, str]) -> list[str]:
    """As the groups are called in findings, which for one that is defined inside its queue includes the queue."""
    return [labels.get(f"{queue.name}/{name}", name) for name in queue.groups]


class Images:
    """The AMIs that each group's settings name."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._cluster = snapshot.target.name
        self._named: dict[str, list[str]] = defaultdict(list)
        for use in snapshot.value(facts.IMAGE_USES):
            if use.image:
                self._named[use.resource].append(use.image)

    def of(self, group: Group) -> list[str]:
        """One that is defined inside a queue has the queue's AMI, or else the first of the cluster's."""
        inherited = self._named.get(group.home) or self._named.get(self._cluster, [])[:1] if group.home else []
        return list(dict.fromkeys(self._named.get(group.label, inherited)))


def _subject(part: Part, cluster: Part) -> Subject:
    if part.kind == "node":
        return Subject(part.label, "cluster" if part.label == cluster.label else "group")
    return Subject(part.label, part.kind)


def findings(situation: Situation, rule: Rule, reply: Reply, parts: list[Part]) -> Iterator[Finding]:
    """One for each resource. Nodes come and go, so their problems are their group's."""
    by_subject: dict[Subject, list[Reported]] = defaultdict(list)
    for problem in reply.problems:
        by_subject[_subject(parts[problem.part], parts[0])].append(problem)
    for subject, problems in by_subject.items():
        summary, remedy = _joined(each.summary for each in problems), _joined(each.remedy for each in problems)
        yield situation.finding(
            rule,
            subject,
            summary,
            remedy or f"Ask whoever keeps the rule {rule.id}.",
            nodes=dict.fromkeys(parts[each.part].id for each in problems if parts[each.part].kind == "node"),
            headline=f"{'the cluster' if subject.kind == 'cluster' else subject.name} breaks {rule.id}",
        )


def _joined(texts: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(filter(str.strip, texts)))
    sentences = [_sentence(quoted(text)) for text in distinct[:_MOST_SENTENCES]]
    more = [f"And {len(distinct) - _MOST_SENTENCES:,} more."] if distinct[_MOST_SENTENCES:] else []
    return " ".join([*sentences, *more])


def _sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?")) else f"{text}."


def verdicts(situation: Situation, rule: Rule, reply: Reply, parts: list[Part]) -> Verdicts:
    """Only a rule that ran to its end, on all that it asked for, closes a finding."""
    yield from findings(situation, rule, reply, parts)
    if reply.error or reply.depends_on:
        return
    unknown, nodes = parts[0].fields.unknown, frozenset(part.id for part in parts if part.kind == "node")
    subjects = [_subject(part, parts[0]) for part in parts if part.kind != "node"]
    for subject in subjects:
        yield Healthy(subject) if "nodes" in unknown else NodesSeen(subject, nodes)
    if "queues" not in unknown and "groups" not in unknown:
        yield Existing(subjects)


def failures(situation: Situation, replies: dict[Rule, Reply], broken: dict[str, str]) -> Iterator[Finding]:
    name = situation.target.name
    for rule, reply in replies.items():
        if reply.error:
            summary = f"The rule {rule.id} failed: {_sentence(quoted(reply.error))}"
            yield situation.finding(
                ERROR,
                name,
                summary,
                "Correct the rule.",
                key=rule.id,
                terms=[rule.id],
                headline=f"the rule {rule.id} fails",
                shared=f"the rule {rule.id} fails",
                urgent=rule.urgent,
            )
    for file, reason in broken.items():
        summary = f"The rules in {file} could not be loaded: {_sentence(quoted(reason))}"
        yield situation.finding(ERROR, name, summary, "Correct the file.", key=file, terms=[file])
