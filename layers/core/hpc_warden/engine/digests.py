"""The daily digest: the whole estate's for the stack's topics, and its own part for each route."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from hpc_warden.aws.errors import AWS_ERRORS, explain
from hpc_warden.engine.warden import Warden
from hpc_warden.model import DAY
from hpc_warden.model.changes import Change
from hpc_warden.model.findings import CHAT, EMAIL, Finding, Unread
from hpc_warden.notify.addresses import Unconfirmed
from hpc_warden.notify.channels import Channels, Message
from hpc_warden.notify.sender import faults_in
from hpc_warden.policy import Notifications, day_of
from hpc_warden.policy.notifications import Label, RouteMatch
from hpc_warden.report import Report
from hpc_warden.report.spending import paid_by
from hpc_warden.report.standings import tag_coverage
from hpc_warden.store.records import Ended, Fault, Overview
from hpc_warden.text import clipped, counted, digest, dollars, listed, moment

_MOST_LINES, _MOST_GAPS, _MOST_ENDED, _LINE_LENGTH = 40, 10, 15, 400


class _Delivery(Struct):
    """The latest digest, and the destinations that have yet to get it."""

    day: str
    id: str
    owed: list[str]
    covered: dict[str, float] = {}
    """By destination, the time up to which an earlier day's digest has told what ended."""
    covering: dict[str, float] = {}
    """The same for this day's."""


def send_digests(warden: Warden, channels: Channels, report: Report, link: str) -> dict[str, str]:
    """Returns the destinations that failed, with the reason."""
    store, day = warden.store, str(day_of(report.at))
    readers = _readers(warden.policy.notifications)
    id_ = digest(day, _title(report), [finding.id for finding in report.findings])
    delivery = store.setting("digest", _Delivery) or _Delivery("", "", [])
    if delivery.day != day:
        covered = {name: at for name, at in (delivery.covered | delivery.covering).items() if name in readers}
        delivery = _Delivery(day, id_, list(readers), dict.fromkeys(readers, report.at - DAY) | covered)
        store.set("digest", delivery)
    # Findings come and go between Lambda's retries, which must not repeat the digest where it got through.
    elif delivery.id != id_ and not delivery.owed:
        delivery = structs.replace(delivery, owed=list(readers))
    lead = [f"Full report (private; sign in to AWS): {link}", *_waiting(faults_in(store))]
    failed = {}
    for destination in tuple(delivery.owed):
        ended = [each for each in report.incidents if each.closed_at > delivery.covered.get(destination, 0)]
        recent = structs.replace(report, ended=ended)
        try:
            if destination in (EMAIL, CHAT):
                channels.send(destination, _message(id_, recent, lead))
            elif _has_news(part := _part_for(readers.get(destination, []), recent)):
                channels.send(destination, _routed_message(id_, part, warden))
            delivery.id, delivery.covering[destination] = id_, report.at
        except Unconfirmed:
            pass  # No retry will help today, and its first digest will go back this far.
        except AWS_ERRORS as error:
            failed[destination] = explain(error)
            continue
        delivery.owed.remove(destination)
        store.set("digest", delivery)
    return failed


def _readers(policy: Notifications) -> dict[str, list[RouteMatch]]:
    """An owner hears of all its findings, whatever severity it asks for at once."""
    readers: dict[str, list[RouteMatch]] = {EMAIL: [], CHAT: []}
    for route in policy.routes:
        match = structs.replace(route.match, severity=None) if route.match.owner else route.match
        if not route.pager and (match.rule or not match.severity):
            for destination in route.to:
                readers.setdefault(destination, []).append(match)
    return readers


def _part_for(matches: Sequence[RouteMatch], report: Report) -> Report:
    def has_finding(finding: Finding) -> bool:
        return any(match.covers(Label.of(finding)) for match in matches)

    def has_cluster(cluster: Overview) -> bool:
        owners = cluster.owner, *cluster.owners.values()
        return any(match.has_place(*_place(cluster)) and any(map(match.has_owner, owners)) for match in matches)

    clusters = {_place(cluster): cluster for cluster in report.clusters if has_cluster(cluster)}
    accounts = {cluster.target.account for cluster in clusters.values()}

    def has_gap(gap: Unread) -> bool:
        if not gap.cluster:
            return gap.account in accounts
        return (gap.platform, gap.account, gap.region, gap.cluster) in clusters

    def has_change(change: Change) -> bool:
        cluster = clusters.get((change.platform, change.account, change.region, change.cluster))
        return cluster is not None and any(match.has_owner(cluster.owner_of(change.resource)) for match in matches)

    return structs.replace(
        report,
        findings=list(filter(has_finding, report.findings)),
        exempt=list(filter(has_finding, report.exempt)),
        ended=[ended for ended in report.ended if has_finding(ended.finding)],
        clusters=[paid_by(each, lambda owner: any(m.has_owner(owner) for m in matches)) for each in clusters.values()],
        unread=list(filter(has_gap, report.unread)),
        changes=list(filter(has_change, report.changes)),
    )


def _place(cluster: Overview) -> tuple[str, str, str, str]:
    target = cluster.target
    return target.platform, target.account, target.region, target.name


def _has_news(part: Report) -> bool:
    return bool(part.ended or part.unread) or any(finding.severity != "info" for finding in part.findings)


def _waiting(faults: dict[str, Fault]) -> Iterator[str]:
    for destination, fault in list(faults.items())[:_MOST_GAPS]:
        yield f"Messages for {destination} have been waiting since {moment(fault.since)}: {fault.reason}."


def _title(report: Report) -> str:
    severities = Counter(finding.severity for finding in report.findings)
    title = f"{severities['critical']} critical, {counted(severities['warning'], 'warning')}"
    return title + (f", {len(report.unread)} unread" if report.unread else "")


def _message(id_: str, report: Report, lead: list[str]) -> Message:
    lines = [*lead, _totals(report)]
    if report.previous:
        lines.append(f"Since {moment(report.previous.at)}: {len(report.new):,} new, {len(report.resolved):,} resolved.")
    return Message(
        id=id_,
        subject=f"Daily digest: {_title(report)}{_ended_in_title(report)}",
        paragraphs=[*lines, *_items(report, with_remedies=False), *_spending(report)],
        attributes={"kind": "digest", "severity": "info"},
        thread=f"digest-{day_of(report.at)}",
    )


def _routed_message(id_: str, part: Report, warden: Warden) -> Message:
    """Its readers may have no access to the report, so it has the remedies."""
    findings = [*part.findings, *(ended.finding for ended in part.ended)]
    owners = sorted({finding.owner for finding in findings} - {""})
    commands = warden.commands
    return Message(
        id=id_,
        subject=f"Daily digest{f' for {listed(owners, 2)}' if owners else ''}: {_title(part)}{_ended_in_title(part)}",
        paragraphs=[
            f"{_totals(part)} {commands.status()} in account {commands.home} has the present state.",
            *_items(part, with_remedies=True),
            *_spending(part),
        ],
        attributes={"kind": "digest", "severity": "info", "owner": owners or ""},
        thread=f"digest-{day_of(part.at)}",
    )


def _ended_in_title(report: Report) -> str:
    return f", {len(report.ended):,} ended" if report.ended else ""


def _totals(report: Report) -> str:
    applied = sum(change.state == "applied" for change in report.changes)
    return (
        f"{counted(len(report.clusters), 'cluster')}, {counted(len(report.findings), 'open finding')}, "
        f"{len(report.exempt):,} exempt, {counted(applied, 'change')} made."
    )


def _items(report: Report, *, with_remedies: bool) -> list[str]:
    new = {finding.id for finding in report.new}

    def line(finding: Finding) -> str:
        marks = " (new)" * (finding.id in new) + " (acknowledged)" * (finding.id in report.acks)
        text = f"{finding.severity.upper()}{marks} {finding.cluster}, {finding.rule}: {finding.summary}"
        text = f"{clipped(text, _LINE_LENGTH)} ({_where(finding)}finding {finding.id})"
        return text + (f" What to do: {finding.remedy}" if with_remedies else "")

    findings = [finding for finding in report.findings if finding.severity != "info"]
    gaps, ended = report.unread[:_MOST_GAPS], report.ended[:_MOST_ENDED]
    shown = findings[: _MOST_LINES - len(gaps) - len(ended)]
    critical = [finding for finding in shown if finding.severity == "critical"]
    warnings = [finding for finding in shown if finding.severity != "critical"]
    items = [*map(_gap_line, gaps), *map(line, critical), *map(_ended_line, ended), *map(line, warnings)]
    left = len(report.unread) + len(report.ended) + len(findings) - len(items)
    # Before the list, whose end a chat message may cut off.
    rest = f"there are {left:,} more" if with_remedies else f"the report has {left:,} more"
    return [f"These come first; {rest}.", *items] if left else items


def _where(finding: Finding) -> str:
    return f"{finding.account} {finding.region}, " if finding.region else ""


def _spending(report: Report) -> Iterator[str]:
    spending = report.spending
    if not spending.has_anything:
        return
    yield f"{spending.headline}."
    for noun, shares in (("cost center", spending.by_cost_center), ("owner", spending.by_owner)):
        if shares:
            parts = [f"{share.name or 'none'} {dollars(share.monthly_usd)}" for share in shares]
            yield f"By {noun}: {listed(parts, 10)}."
    coverage = tag_coverage("", report.clusters)
    if coverage.taggable and spending.monthly_usd:
        resources = "the resources that were read" if coverage.unread or report.unread else "resources"
        cost = f"{spending.tagged_percent}% of the cost{' that has a price' if spending.unpriced else ''}"
        yield f"With every required tag: {coverage.percent}% of {resources}, and {cost}."
    if spending.waste:
        dearest = [
            f"{each.cluster}/{each.resource} ({each.rule}) {dollars(each.monthly_usd)}" for each in spending.waste
        ]
        yield f"{spending.waste_headline}: {listed(dearest, 5)}."
    yield " ".join(spending.caveats)


def _gap_line(gap: Unread) -> str:
    where = " ".join(filter(None, (gap.account, gap.region, gap.platform, gap.cluster)))
    return clipped(f"UNREAD {where}, {gap.section}: {gap.reason}", _LINE_LENGTH)


def _ended_line(ended: Ended) -> str:
    finding = ended.finding
    return clipped(f"ENDED {finding.cluster}, {finding.rule}, {ended.period}: {finding.summary}", _LINE_LENGTH)
