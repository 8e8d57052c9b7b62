"""Tag coverage by owner, and the resources that fall short."""

from collections import Counter
from collections.abc import Iterator

from hpc_warden.report.naming import Spellings
from hpc_warden.report.standings import Coverage
from hpc_warden.store.records import Overview, Untagged


def owners_in(cluster: Overview) -> set[str]:
    """The empty name stands for nobody. A cluster that is only its parts, as Batch's is, has only their owners."""
    counted = {each.owner for each in cluster.tag_counts}
    return (counted or {cluster.owner}) | set(cluster.owners.values())


def by_owner(clusters: list[Overview], spellings: Spellings) -> list[Coverage]:
    """Least covered first."""
    tagged, taggable, unread = Counter[str](), Counter[str](), Counter[str]()
    for cluster in clusters:
        if cluster.taggable is None:
            unread.update({spellings.of(owner) for owner in owners_in(cluster)})
        for each in cluster.tag_counts:
            tagged[spellings.of(each.owner)] += each.tagged
            taggable[spellings.of(each.owner)] += each.taggable
    rows = (Coverage(owner, tagged[owner], taggable[owner], unread[owner]) for owner in taggable | unread)
    return sorted(rows, key=lambda row: (row.percent, not row.unread, row.owner))


def untagged(cluster: Overview) -> Iterator[Untagged]:
    """They add up to its counts: for each owner, an entry with no name holds any that the record does not name."""
    yield from cluster.untagged
    named = Counter[str]()
    for each in cluster.untagged:
        named[each.owner] += each.count
    for count in cluster.tag_counts:
        if unnamed := count.taggable - count.tagged - named[count.owner]:
            yield Untagged(count.owner, "", "", (), unnamed)
