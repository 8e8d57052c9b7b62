"""Reads each file, judges the clusters in it, and shows the result."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from msgspec import structs

from hpc_warden.model import Target
from hpc_warden.model.snapshot import Snapshot
from hpc_warden.model.targets import ACCOUNT
from hpc_warden.rules import site
from hpc_warden.rules.before_deployment import COVERAGE_UNVERIFIED, DESTRUCTIVE
from hpc_warden.rules.situation import Situation
from hpc_warden.text import digest, listed
from hpc_warden_cli import local_setup, output
from hpc_warden_cli.check import batch, destruction, files, formats, hyperpod, parallelcluster, pcs
from hpc_warden_cli.check.applying import Place, applying
from hpc_warden_cli.check.doubts import unverified_rule
from hpc_warden_cli.check.drafts import Draft, WrittenTags
from hpc_warden_cli.check.formats import Checked
from hpc_warden_cli.check.judging import judge
from hpc_warden_cli.check.subject import Given, Located, Occasion, Subject
from hpc_warden_cli.check.values import CannotJudge, Document, Loss
from hpc_warden_cli.options import FINE, FOUND, UNREAD, Options
from hpc_warden_cli.results import any_as_severe
from hpc_warden_cli.upgrade import again


def run_check(options: Options, paths: Sequence[Path], given: Given, form: str, path: Path | None, fail_on: str) -> int:
    output.check_writable(path)
    local, now = local_setup.load(options), time.time()
    occasion = partial(
        Occasion, policy=local.policy, rules=local.rules, given=given, now=now, flags=again.flags(options)
    )
    occasions = (occasion(file=each.as_posix()) for each in dict.fromkeys(paths))
    results = list(map(_check, occasions))
    formats.emit(results, form, path, local, now)
    findings = [each.finding for result in results for each in result.findings]
    a_rule_failed = any(finding.rule == site.ERROR.id for finding in findings)
    if a_rule_failed or any(result.unread for result in results):
        return UNREAD
    return FOUND if any_as_severe(findings, fail_on) else FINE


def _check(occasion: Occasion) -> Checked:
    given = occasion.given
    pseudo = {name: text for name, text in (("AWS::Region", given.region), ("AWS::AccountId", given.account)) if text}
    try:
        document = files.read(Path(occasion.file), pseudo | given.parameters, given.stack_tags)
        subjects = [Subject(draft, document, occasion) for draft in _drafts(document, given)]
        found = [each for subject in subjects for each in judge(subject)]
        found += _with_defaults(document, found, occasion)
    except CannotJudge as error:
        return Checked(file=occasion.file, unread=str(error))
    found += [*(_loss(loss, document, occasion) for loss in document.losses), *_not_shown(document, occasion)]
    found = sorted({each.finding.id: each for each in found}.values(), key=lambda each: (each.line or 0, each.address))
    return Checked(
        file=occasion.file,
        kind=document.kind,
        clusters=[subject.target for subject in subjects],
        findings=[each for each in found if not each.finding.exempt],
        exempt=[each for each in found if each.finding.exempt],
    )


def _drafts(document: Document, given: Given) -> list[Draft]:
    resources = document.resources
    drafts = [
        *pcs.drafts(document),
        *batch.drafts(resources),
        *hyperpod.drafts(resources),
        *parallelcluster.drafts(resources, given.pcluster_version),
    ]
    nameless = [each.cluster.label for each in drafts if each.cluster.spots and not each.cluster.name.text]
    if given.cluster and len(nameless) > 1:
        raise CannotJudge(f"--cluster could mean any of {listed(nameless)}; leave it out, or give each its name")
    return drafts


def _with_defaults(document: Document, found: list[Located], occasion: Occasion) -> list[Located]:
    """A default is only what is likely, so what it would break is told as unverified."""
    if (likely := document.with_defaults) is None:
        return []
    sure = {(each.finding.rule, each.line) for each in found}
    more = []
    for draft in _drafts(likely, occasion.given):
        for each in judge(Subject(draft, likely, occasion)):
            finding, rule = each.finding, unverified_rule(each.finding.rule)
            if finding.severity != "info" and not finding.exempt and (finding.rule, each.line) not in sure:
                summary = f"If its parameters keep their defaults, it breaks {finding.rule}: {finding.summary}"
                told = structs.replace(finding, rule=rule.id, severity="info", why=rule.why, summary=summary)
                more.append(structs.replace(each, finding=structs.replace(told, id=digest(finding.id, "defaults"))))
    return more


def _loss(loss: Loss, document: Document, occasion: Occasion) -> Located:
    given = occasion.given
    cluster = destruction.cluster_of(loss, document) or given.cluster or ""
    target = destruction.target_of(loss, cluster, given.account or "")
    place = Place(
        platform=target.platform,
        name=target.name,
        account=given.account,
        region=target.region or given.region,
        tags=WrittenTags.of(loss.before.either("TagsAll", "Tags")),
    )
    # Only an exemption that surely applies will do for this.
    policy = structs.replace(occasion.policy, exemptions=applying(occasion.policy, place).exemptions)
    situation = Situation(occasion.evidence(Snapshot(target), policy))
    finding = situation.finding(DESTRUCTIVE, destruction.name_of(loss), *destruction.words_for(loss), key=occasion.file)
    return Located(finding, occasion.file, None, loss.address)


def _not_shown(document: Document, occasion: Occasion) -> Iterator[Located]:
    situation = Situation(occasion.evidence(Snapshot(Target("", "", ACCOUNT, "", occasion.file)), occasion.policy))
    if document.is_partial:
        summary = "This plan leaves out or defers some resources, so those were not checked."
        finding = situation.finding(COVERAGE_UNVERIFIED, occasion.file, summary, "Check a plan made without -target.")
        yield Located(finding, occasion.file, None, "")
    if document.hidden:
        first, names = document.hidden[0], listed([each.address for each in document.hidden])
        summary = f"This file does not show what {names} would create or delete, so that was not checked."
        remedy = "Check any nested template by itself, and scan the rest once it is deployed."
        finding = situation.finding(COVERAGE_UNVERIFIED, first.address, summary, remedy)
        yield Located(finding, occasion.file, first.line, first.address)
