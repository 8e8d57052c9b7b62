"""The estate as one piece of data, which every format renders."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from hpc_warden.model import Target
from hpc_warden.model.changes import Change
from hpc_warden.model.findings import Finding, Unread
from hpc_warden.model.inventory import is_of_inventory
from hpc_warden.model.rolls import Step
from hpc_warden.model.setup import Setup
from hpc_warden.policy import Policy
from hpc_warden.report.spending import Spending
from hpc_warden.rules.coverage import unmatched
from hpc_warden.store.records import Ack, Ended, FindingRecord, Overview


class Seen(Struct, frozen=True):
    """A finding, as much of it as the next report needs to say that it has gone."""

    rule: str
    severity: str
    platform: str
    account: str
    region: str
    cluster: str
    resource: str


class Baseline(Struct, frozen=True):
    """The previous report."""

    at: float
    findings: dict[str, Seen]


class Report(Struct, frozen=True, kw_only=True):
    at: float
    partition: str
    region: str = ""
    """Where the report was made."""
    setup: Setup = Setup()
    scope: str = ""
    """The options that narrowed it, as they are typed."""
    findings: list[Finding]
    """What needs attention first comes first."""
    exempt: list[Finding]
    changes: list[Change]
    unread: list[Unread]
    clusters: list[Overview]
    roll: list[Step] = []
    """The order of the AMI roll, while one is under way."""
    previous: Baseline | None = None
    still_open: frozenset[str] = frozenset()
    """Findings that were not raised this time, and were not seen to end either."""
    dropped: frozenset[str] = frozenset()
    """Findings that closed without being seen put right, as when they are no longer checked."""
    opened_at: dict[str, float] = {}
    """By finding, where a stack has a record of it."""
    acks: dict[str, Ack] = {}
    ended: list[Ended] = []
    """Newest first."""
    ended_since: float | None = None
    """How far back `ended` goes. None where no record is kept."""

    @property
    def baseline(self) -> Baseline:
        """What could not be read this time is carried over, since it has not been seen to go."""
        kept = {id_: seen for id_, seen in self._vanished().items() if self._may_stand(id_, seen)}
        fields = Seen.__struct_fields__
        return Baseline(self.at, kept | {f.id: Seen(*(getattr(f, name) for name in fields)) for f in self.findings})

    @property
    def new(self) -> list[Finding]:
        return [finding for finding in self.findings if self.previous and finding.id not in self.previous.findings]

    @property
    def resolved(self) -> list[Seen]:
        return [seen for id_, seen in self.closed.items() if id_ not in self.dropped]

    @property
    def closed(self) -> dict[str, Seen]:
        return {id_: seen for id_, seen in self._vanished().items() if not self._may_stand(id_, seen)}

    def _may_stand(self, id_: str, seen: Seen) -> bool:
        return id_ in self.still_open or self._is_unread(seen)

    def _vanished(self) -> dict[str, Seen]:
        present = {finding.id for finding in (*self.findings, *self.exempt)}
        return {
            id_: seen for id_, seen in (self.previous.findings if self.previous else {}).items() if id_ not in present
        }

    def _is_unread(self, seen: Seen) -> bool:
        # Without the organisation's list of accounts, any of them may have been passed over.
        return any(
            (gap.account == seen.account or gap.section == "organization")
            and gap.region in ("", seen.region)
            and gap.platform in ("", seen.platform)
            and gap.cluster in ("", seen.cluster)
            and (seen.rule.startswith("spend.") or not is_of_inventory(gap.section))
            for gap in self.unread
        )

    @property
    def incidents(self) -> list[Ended]:
        return [ended for ended in self.ended if ended.is_incident]

    @property
    def spending(self) -> Spending:
        return Spending.of(self.clusters, self.findings)

    def since(self, finding: Finding) -> float | None:
        return self.opened_at.get(finding.id, finding.began_at)


def gaps(target: Target, unread: dict[str, str]) -> list[Unread]:
    if not target.is_account:
        return [Unread(target.account, target.region, target.platform, target.name, *gap) for gap in unread.items()]
    found = []
    for section, reason in unread.items():
        region, _, platform = section.rpartition(" ")
        if is_of_inventory(section):
            found.append(Unread(target.account, region, "", "", platform, reason))
            continue
        found.append(Unread(target.account, region, region and platform, "", "clusters" if region else section, reason))
    return found


def with_endings(report: Report, records: Iterable[FindingRecord]) -> Report:
    """A finding's absence does not resolve it. Its record says whether it was seen healthy."""
    endings = {record.finding.id: record.ending for record in records}
    return msgspec.structs.replace(
        report,
        still_open=frozenset(id_ for id_, ending in endings.items() if ending is None),
        dropped=frozenset(id_ for id_, ending in endings.items() if ending not in (None, "recovered", "deleted")),
    )


def with_unmatched(report: Report, policy: Policy, home: str) -> Report:
    """Adds the policy's entries that apply to nothing, unless a cluster may have gone unseen."""
    if any(not gap.cluster and not is_of_inventory(gap.section) for gap in report.unread):
        return report
    found = unmatched(policy, home, [cluster.target for cluster in report.clusters], report.at)
    return msgspec.structs.replace(report, findings=[*report.findings, *(f for f in found if not f.exempt)])


def assemble(
    at: float,
    partition: str,
    findings: Iterable[Finding],
    changes: Iterable[Change],
    overviews: Iterable[Overview],
    previous: Baseline | None = None,
    region: str = "",
) -> Report:
    ranked = sorted(findings, key=lambda finding: finding.rank)
    overviews = sorted(overviews, key=lambda overview: overview.target)
    return Report(
        at=at,
        partition=partition,
        region=region,
        findings=[finding for finding in ranked if not finding.exempt],
        exempt=[finding for finding in ranked if finding.exempt],
        changes=list(changes),
        unread=[gap for overview in overviews for gap in gaps(overview.target, overview.unread)],
        clusters=[overview for overview in overviews if not overview.target.is_account],
        previous=previous,
    )
