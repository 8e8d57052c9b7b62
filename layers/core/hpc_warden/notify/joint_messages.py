"""What a message about several findings says: an outage, or the summary of what was already broken."""

import re
from collections.abc import Sequence

from hpc_warden.model.findings import Ending, Finding
from hpc_warden.model.targets import ACCOUNT
from hpc_warden.notify.bulletins import Bulletin, ack_id
from hpc_warden.notify.channels import Message
from hpc_warden.notify.messages import ENDINGS, for_a_pager, headline, prefix
from hpc_warden.rules.way_back import Commands
from hpc_warden.store.records import FindingRecord
from hpc_warden.text import clipped, counted, digest, duration, listed, moment

_MOST_LINES, _MOST_NAMES, _LINE_LENGTH = 100, 1000, 500
_FILTERED_ON = "platform", "account", "region", "cluster", "owner", "rule"


def joint_message(bulletin: Bulletin, commands: Commands) -> Message:
    records = sorted(bulletin.records, key=lambda record: record.finding.rank)
    findings = [record.finding for record in records]
    if bulletin.form == "summary":
        subject, paragraphs = _summary(bulletin, records, commands)
    else:
        subject, paragraphs = _outage(bulletin, commands)
    facts = {
        "Since": moment(min(record.since for record in records)),
        "Rule": listed(sorted({finding.rule for finding in findings}), 20),
    }
    attributes = {name: [getattr(finding, name) for finding in findings] for name in _FILTERED_ON}
    return Message(
        id=digest(bulletin.incident, bulletin.kind, bulletin.due, [(r.finding.id, r.edition) for r in records]),
        subject=subject,
        tag=_news(bulletin) if bulletin.form == "outage" else "",
        paragraphs=paragraphs,
        facts=facts | for_a_pager(bulletin),
        attributes={**attributes, "severity": bulletin.severity, "kind": bulletin.kind},
        thread=bulletin.incident,
    )


def _summary(bulletin: Bulletin, records: list[FindingRecord], commands: Commands) -> tuple[str, list[str]]:
    failures = counted(len(records), "failure")
    state = "are still open" if bulletin.kind == "reminder" else "were already there"
    paragraphs = [
        f"hpc-warden found {failures} when it first read {_extent(records)}. "
        "You will hear of each by itself if it gets worse, and when it ends.",
        f"{commands.status()} has what to do about each. {_ack(bulletin, commands)}",
    ]
    for record in records[:_MOST_LINES]:
        finding = record.finding
        age = f"Since {moment(record.since)}"
        age += (
            f", {duration(record.opened_at - record.since)} before it was found" if record.began_at else " or earlier"
        )
        what = clipped(finding.summary, _LINE_LENGTH)
        paragraphs.append(f"{finding.severity.upper()} {_address(finding)}: {what} {age}. {_ids(finding)}")
    if rest := records[_MOST_LINES:]:
        paragraphs.append(f"Also: {_names(rest)}.")
    return f"{prefix(bulletin, None)}: {_extent(records)}: {failures} {state}", paragraphs


def _outage(bulletin: Bulletin, commands: Commands) -> tuple[str, list[str]]:
    current = sorted(bulletin.failing or bulletin.ended, key=lambda record: record.finding.rank)
    first = current[0].finding
    words = first.shared and first.shared.words
    what = words or f"{headline(first)}{f', and {len(current) - 1:,} more' if current[1:] else ''}"
    subject = f"{prefix(bulletin, _weakest_ending(bulletin.ended))}: {_extent(current)}: {what}"
    if bulletin.kind == "closed":
        return subject, [*_endings(bulletin), "What it was:", *_causes(current)]
    paragraphs = []
    if bulletin.kind == "changed":
        joined = [record for record in bulletin.failing if not _was_heard(record, bulletin)]
        paragraphs += [f"It has spread to {_names(joined)}."] if joined else []
    alike = "have one cause" if words else "began together, and are similar"
    count = f"{counted(len(bulletin.records), 'failure')} in {_extent(bulletin.records)} {alike}."
    paragraphs += [*_endings(bulletin), count]
    if not bulletin.failing:
        return subject, [*paragraphs, "The others come and go.", _ack(bulletin, commands)]
    lines = _causes(current)
    advice = [f"Why it matters: {first.why}", f"What to do about {_name(first)}: {first.remedy}"]
    advice.append(f"{commands.status()} has what to do about the others. {_ack(bulletin, commands)}")
    # Chat cuts a long message short, so only the commonest cause comes before the advice.
    return subject, [*paragraphs, lines[0], *advice, *lines[1:]]


def _news(bulletin: Bulletin) -> str:
    """What sets this subject apart from the last one."""
    if all(record.flapping for record in bulletin.records):
        return "flapping"
    if bulletin.kind != "changed":
        return ""
    if not all(_was_heard(record, bulletin) for record in bulletin.failing):
        return "spreading"
    if bulletin.ended:
        return f"{len(bulletin.ended):,} of {len(bulletin.records):,} ended"
    untold = (each for each in bulletin.failing if each.told[bulletin.destination].edition < each.edition)
    return next((each.turn for each in untold if each.turn), "")


def _was_heard(record: FindingRecord, bulletin: Bulletin) -> bool:
    return bulletin.destination in record.told and record.told[bulletin.destination].open


def _weakest_ending(ended: Sequence[FindingRecord]) -> Ending | None:
    """Together they have only recovered if each of them has."""
    endings = {record.ending for record in ended}
    if endings <= {"recovered"}:
        return "recovered"
    return "subsided" if endings <= {"recovered", "subsided"} else "deleted"


def _endings(bulletin: Bulletin) -> list[str]:
    by_ending: dict[Ending | None, list[FindingRecord]] = {}
    for record in bulletin.ended:
        by_ending.setdefault(record.ending, []).append(record)
    lines = []
    for ending, records in by_ending.items():
        began, ended = min(each.since for each in records), max(each.ended_at for each in records)
        when = f"began at {moment(began)} and ended at {moment(ended)}"
        lines.append(f"{ENDINGS[ending][1]}, for {_names(records)}. It {when}.")
    return lines


def _causes(records: Sequence[FindingRecord]) -> list[str]:
    """One finding's words for each that reads differently, with the others that it stands for. Commonest first."""
    alike: dict[str, list[FindingRecord]] = {}
    for record in records:
        finding = record.finding
        alike.setdefault(_without_names(finding), []).append(record)
    kinds = sorted(alike.values(), key=len, reverse=True)
    lines = []
    for first, *others in kinds[:_MOST_LINES]:
        lines.append(f"{_address(first.finding)}: {clipped(first.finding.summary, 2 * _LINE_LENGTH)}")
        lines += [f"The same goes for {_names(others)}."] if others else []
    rest = [record for kind in kinds[_MOST_LINES:] for record in kind]
    return [*lines, *([f"Also: {_names(rest)}."] if rest else [])]


def _without_names(finding: Finding) -> str:
    """Numbers and ids stay, since what is said of one is only true of another if those agree too."""
    words = re.findall(r"[\w-]+", finding.summary)
    return " ".join(word for word in words if word not in (finding.cluster, finding.resource))


def _ack(bulletin: Bulletin, commands: Commands) -> str:
    return f"To stop reminders of them all, run {commands.ack(ack_id(bulletin.incident, bulletin.destination))}."


def _extent(records: Sequence[FindingRecord]) -> str:
    places = {
        (each.finding.platform, each.finding.account, each.finding.region, each.finding.cluster) for each in records
    }
    clusters = [place for place in places if place[0] != ACCOUNT]
    accounts = counted(len(places) - len(clusters), "account")
    if len(clusters) == 1:
        return f"{clusters[0][3]} and {accounts}" if len(places) > 1 else clusters[0][3]
    return counted(len(clusters), "cluster") if clusters else accounts


def _name(finding: Finding) -> str:
    if finding.platform == ACCOUNT:
        return f"account {finding.account}"
    return finding.cluster if finding.resource == finding.cluster else f"{finding.cluster}/{finding.resource}"


def _names(records: Sequence[FindingRecord]) -> str:
    """Clusters' names repeat between accounts and regions, so each place is given once, after its names."""
    places: dict[str, list[str]] = {}
    for finding in (record.finding for record in records[:_MOST_NAMES]):
        place = "" if finding.platform == ACCOUNT else f" ({finding.account} {finding.region})"
        places.setdefault(place, []).append(_name(finding))
    text = "; ".join(", ".join(dict.fromkeys(names)) + place for place, names in places.items())
    return f"{text}; and {len(records) - _MOST_NAMES:,} more" if records[_MOST_NAMES:] else text


def _address(finding: Finding) -> str:
    if finding.platform == ACCOUNT:
        return f"Account {finding.account}"
    parts = finding.platform, f"{finding.account} {finding.region}", finding.owner and f"owner {finding.owner}"
    return f"{finding.cluster} ({', '.join(filter(None, parts))})"


def _ids(finding: Finding) -> str:
    return f"Finding {finding.id} ({finding.rule})."
