"""Runs the rules on one draft, and says where each finding is written."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import structs

from hpc_warden.engine.plan import judge_only
from hpc_warden.model.facts import TAGGABLES
from hpc_warden.model.findings import Finding
from hpc_warden.model.instance_types import family
from hpc_warden.policy import Policy, TagPolicy
from hpc_warden.text import digest
from hpc_warden_cli.check import site_rules
from hpc_warden_cli.check.doubts import Doubts
from hpc_warden_cli.check.drafts import Aspect, Part
from hpc_warden_cli.check.remedies import FileAdvice, remedy_for
from hpc_warden_cli.check.subject import Located, Subject
from hpc_warden_cli.check.values import Value

# What the checks that can judge a file are about. The others need a cluster that runs.
_ASPECTS: dict[str, Aspect] = {
    "versions.support": "version",
    "versions.slurm_version": "version",
    "parallelcluster.version": "version",
    "kubernetes.support": "version",
    "parallelcluster.system": "system",
    "batch.image_types": "system",
    "batch.image_hardware": "system",
    "parallelcluster.cookbook": "software",
    "versions.instance_families": "types",
    "images.images": "image",
    "mappings.declared_queues": "groups",
    "tags.parents": "tags",
    "multinode.definitions": "nodes",
}


def judge(subject: Subject) -> list[Located]:
    doubts, occasion = Doubts(subject), subject.occasion
    entry = structs.replace(
        subject.declared, queues=doubts.settled_queues, tags={}, given=("queues", "images", "versions")
    )
    policy = structs.replace(subject.policy, clusters=(entry,), tags={})
    findings = [*judge_only(occasion.evidence(subject.snapshot(), policy), FileAdvice()), *_judge_tags(subject, policy)]
    parts: dict[str, list[Part]] = defaultdict(list)
    for part in subject.draft.everything:
        parts[subject.label(part)].append(part)
    config_file = "" if subject.draft.cluster.source.address else occasion.file
    located = []
    for finding in (finding for finding in findings if finding.check in _ASPECTS):
        part, spot = _place_of(finding, parts[finding.resource], subject)
        for_a_file = structs.replace(finding, remedy=remedy_for(finding, entry.versions, config_file, occasion.flags))
        located.append(subject.locate(doubts.lowered(for_a_file, part), part, spot))
    if occasion.rules:
        located += site_rules.judge(occasion.rules, subject, doubts)
    return [*located, *doubts.findings]


def _judge_tags(subject: Subject, policy: Policy) -> Iterator[Finding]:
    """A key that is unknown on some resources is judged by itself, on the others."""
    keys: dict[frozenset[str], dict[str, TagPolicy]] = defaultdict(dict)
    for key, rule in subject.policy.tags_under(subject.declared).items():
        unsure = (id_ for id_, tags in subject.tags.items() if tags.doubt_about(key, subject.policy))
        keys[frozenset(unsure)][key] = rule
    for unknown_on, rules in keys.items():
        snapshot = subject.bare_snapshot()
        snapshot.set(TAGGABLES, tuple(subject.taggables(unknown_on)))
        evidence = subject.occasion.evidence(snapshot, structs.replace(policy, tags=rules))
        for finding in judge_only(evidence, FileAdvice()):
            if finding.check == "tags.parents":
                yield structs.replace(finding, id=digest(finding.id, sorted(rules)))


def _place_of(finding: Finding, namesakes: list[Part], subject: Subject) -> tuple[Part, Value]:
    aspect = _ASPECTS[finding.check]
    named = [part for part in namesakes if finding.kind in ("", part.kind)] or [subject.draft.cluster]
    part = next((part for part in named if aspect in part.spots), named[0])
    spot = part.spots.get(aspect, Value())
    if aspect == "tags":
        places = subject.tags[part.id].places
        spellings = (each for key in finding.terms for each in subject.policy.spellings_of(key))
        return part, next((places[each] for each in spellings if each in places), spot)
    if aspect == "types":
        return part, next((each for each in spot.items if family(each.text) in finding.terms), spot)
    if aspect == "image" and not spot:
        # It takes the cluster's.
        return part, subject.draft.cluster.spots.get(aspect, spot)
    return part, spot
