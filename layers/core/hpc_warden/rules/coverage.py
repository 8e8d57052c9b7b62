"""What hpc-warden cannot see, and what the policy declares to no effect."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from operator import attrgetter

from msgspec import structs

from hpc_warden.model import Target
from hpc_warden.model.facts import CLUSTER, QUEUES, TAGS
from hpc_warden.model.findings import Finding, Rule, SharedCause
from hpc_warden.model.inventory import is_of_inventory
from hpc_warden.model.snapshot import WHOLE_ACCOUNT, WHOLE_CLUSTER, FactState, Snapshot
from hpc_warden.model.verdicts import Healthy
from hpc_warden.policy import Match, Policy, is_glob
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.situation import Evidence, Situation
from hpc_warden.text import listed

UNREAD = Rule(
    "coverage.unread",
    "warning",
    "Something could not be read. It is announced once it has lasted ten minutes.",
    "Nothing is known of that part: its findings stay as they were, and it is not changed.",
    urgent=True,
)
LOGS_OFF = Rule(
    "coverage.logs-off",
    "info",
    "A cluster does not deliver its scaling or job-completion log, as JSON, to CloudWatch Logs in its own region.",
    "Launch failures and failed jobs change no status, so without those logs most go unseen.",
)
UNMATCHED = Rule(
    "coverage.unmatched",
    "info",
    "Part of the policy applies to nothing: an entry of `clusters` matches no cluster, a name under its `images` "
    "matches no group, or it declares `queues` for a kind of cluster whose queues are not read. A warning if an id "
    "under its `storage` is not found.",
    "If the name is misspelt, what the entry declares is not being checked.",
)
HIDDEN = Rule(
    "coverage.hidden",
    "warning",
    "Two entries of `clusters` match this cluster, and the later one sets a key that the earlier one does not. That "
    "key is ignored, because the earlier entry lacks `continue: true`.",
    "What the later entry declares is not being checked here.",
)

GAPS = "coverage"
_ANNOUNCE_AFTER = 10 * 60
# One outage or lost role gives each service and region its own error, so only their timing shows that they are one.
_READS_FAIL = SharedCause(UNREAD.id, "hpc-warden cannot read them")


def gaps(evidence: Evidence) -> Verdicts:
    """Judged after the guards, which read too."""
    snapshot, target = evidence.snapshot, evidence.snapshot.target
    # An account that cannot be entered is its own one finding, not one for each of its clusters.
    if WHOLE_ACCOUNT in snapshot.unread and not target.is_account:
        return
    tried = {name: state for name, state in snapshot.sections.items() if state is not FactState.NOT_APPLICABLE}
    not_read = [name for name, state in tried.items() if state is not FactState.READ]
    # Also beside a finding, which then keeps the sections that were not tried this time.
    yield Healthy(target.name, terms=[WHOLE_ACCOUNT, WHOLE_CLUSTER, *tried], doubts=not_read)
    of_waste = {section: reason for section, reason in snapshot.unread.items() if is_of_inventory(section)}
    if others := {section: reason for section, reason in snapshot.unread.items() if section not in of_waste}:
        yield structs.replace(_unread(evidence, others), shared=_READS_FAIL)
    if of_waste:
        # No failure can hide there, so it waits for the digest.
        yield structs.replace(_unread(evidence, of_waste, key="waste"), urgent=False)


def _unread(evidence: Evidence, unread: dict[str, str], key: str = "") -> Finding:
    target = evidence.snapshot.target
    sections: dict[str, list[str]] = {}
    for section, reason in unread.items():
        sections.setdefault(reason, []).append(section)
    causes = listed([f"{listed(names)} ({reason})" for reason, names in sections.items()], 3)
    summary = f"Could not read, in {'account ' if target.is_account else ''}{target.name}: {causes}."
    remedy = "Correct the cause; throttling passes by itself. `hpc-warden doctor` checks a deployment's roles."
    headline = f"hpc-warden cannot read {'this account' if target.is_account else 'all of this cluster'}"
    return Situation(evidence).finding(
        UNREAD, target.name, summary, remedy, key=key, headline=headline, terms=unread, announce_after=_ANNOUNCE_AFTER
    )


def unmatched(policy: Policy, home: str, clusters: Collection[Target], now: float) -> Iterator[Finding]:
    """Needs every cluster of the estate, so it is judged in a report and not in a pass. Tags are taken to match."""
    situation = Situation(Evidence(snapshot=Snapshot(Target.of_account(home)), policy=policy, now=now))
    for number, entry in enumerate(policy.clusters, 1):
        match = structs.replace(entry.match, tags={})
        if match == Match() or any(match.covers(cluster, {}) for cluster in clusters):
            continue
        close = get_close_matches(match.name, {cluster.name for cluster in clusters}, n=1)
        remedy = f"Did you mean {close[0]}?" if close else "Correct or remove it, unless the cluster is yet to come."
        summary = f"Entry {number} of `clusters` ({match.description}) matches none of the clusters found."
        yield situation.finding(UNMATCHED, "policy", summary, remedy, key=match.description)


@check("coverage.no_queues", UNMATCHED)
def queues_without_effect(context: Context) -> Verdicts:
    """Only in an entry for one cluster: a shared entry may well cover some that have no queues."""
    name, cluster = context.target.name, context.need(CLUSTER)
    if cluster is None or cluster.state != "ready":
        return
    context.use(QUEUES)
    has_none = context.complete and not context.was_read(QUEUES)
    source = context.policy.entry_giving("queues", context.target, context.peek(TAGS))
    if has_none and source and source.queues and not is_glob(source.match.name):
        summary = f"`queues` declares {listed(source.queues)} for {name}, a kind of cluster whose queues are not read."
        yield context.finding(UNMATCHED, name, summary, "Remove `queues` from its entry.", key="no queues")
    yield Healthy(name)


def _asks_for_something(value: object) -> bool:
    return value is not False and value not in ({}, ())


@check("coverage.hidden", HIDDEN)
def hidden_entries(context: Context) -> Verdicts:
    """A key that both entries set is a deliberate override, and so no finding."""
    target, tags, name = context.target, context.peek(TAGS), context.target.name
    matching = context.policy.matching(target, tags)
    applying = list(context.policy.entries_for(target, tags))
    told = {key for entry in applying for key in entry.settings}
    for number, entry in matching[len(applying) :]:
        last = matching[len(applying) - 1][0]
        for key in entry.settings:
            if key not in told and (key.startswith("tags.") or _asks_for_something(attrgetter(key)(entry))):
                told.add(key)
                hides = f"entry {last} matches first and hides it"
                summary = f"Entry {number} of `clusters` sets `{key}` for {name}, but {hides}."
                remedy = f"Add `continue: true` to entry {last}, or copy `{key}` into it."
                yield context.finding(HIDDEN, name, summary, remedy, key=key)
    yield Healthy(name)
