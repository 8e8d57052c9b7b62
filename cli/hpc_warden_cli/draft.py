"""Drafts a commented policy that describes the estate as it is. Pure."""

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import yaml

from hpc_warden import policy_file
from hpc_warden.model import Tags, Target
from hpc_warden.model.facts import CLUSTER, GROUPS, IMAGE_USES, QUEUES, TAGGABLES
from hpc_warden.model.findings import Unread
from hpc_warden.model.resources import Queue
from hpc_warden.model.snapshot import Snapshot
from hpc_warden.platforms.registry import platform
from hpc_warden.policy import Policy, is_glob
from hpc_warden.rules.inheritance import letters_of, plain_key
from hpc_warden.tag_limits import METADATA_KEY, fit_for_metadata, is_reserved
from hpc_warden.text import printable
from hpc_warden_cli.unread import describe

SCHEMA_FILE = "policy.schema.json"
# Other keys may drive schedulers, patching or backups, which must not reach compute nodes unasked.
_ACCOUNTING = {"owner", "costcenter", "project", "environment", "env", "team", "department"}
_MOST_KEYS = 30

_ENDING = """
versions:
  parallelcluster: {{minimum: {versions.parallelcluster.minimum}}}  # its cookbook too
  # slurm: {{minimum: 25.11}}
  warn_days: {versions.warn_days}  # notice before a release's support ends

# When AMI rolls and fleet stops may start. Default: any time.
# window: {{days: [sat], start: "02:00", hours: 4, timezone: UTC}}

# exemptions:
#   - {{match: {{name: legacy}}, rules: ["versions.*"], reason: Kept to reproduce published results}}
"""


def draft(scope: Policy, snapshots: Sequence[Snapshot], unread: Sequence[Unread]) -> str:
    clusters = [s for s in snapshots if not s.target.is_account and not s.gone]
    names = Counter(_match(snapshot.target) for snapshot in clusters)
    accounts = f"accounts: {_list(scope.accounts)}" if scope.accounts else '# accounts: ["111122223333"]'
    lines = [
        f"# yaml-language-server: $schema={SCHEMA_FILE}",
        f"# For completion in an editor, keep that file beside this one: hpc-warden schema --output {SCHEMA_FILE}",
        "# Written by `hpc-warden init` from the live estate. `hpc-warden plan` shows what it would change.",
        *(_comment(f"Could not be read: {describe(gap)}") for gap in unread),
        "version: 1",
        "",
        f"regions: {_list(scope.regions)}",
        f"{accounts}  # spoke accounts or organisational units, beside this account",
        "",
        "# Each key passes from a cluster down to its groups, nodes, volumes and interfaces.",
        "tags:",
        *_tags(clusters),
        "",
        "# A queue named here is kept to exactly these groups.",
        "# With `continue`, an entry further down, such as one for the whole estate, supplies the keys left out.",
        "clusters:",
        *(line for snapshot in clusters for line in _cluster(snapshot, names[_match(snapshot.target)] > 1)),
    ]
    return "\n".join(lines) + "\n" + _ENDING.format(versions=Policy().versions)


def _scalar(text: str) -> str:
    """Plain only if no YAML reader could take it for anything else."""
    plain = re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", text) and yaml.safe_load(text) == text
    return text if plain else str(yaml.safe_dump(text, default_style='"', width=float("inf"))).rstrip()


def _list(texts: Sequence[str]) -> str:
    return f"[{', '.join(map(_scalar, texts))}]"


def _comment(text: str, indent: int = 0) -> str:
    return f"{' ' * indent}# {printable(text)}"


def _read_back(text: str) -> Policy:
    """Empty if the loader refuses it."""
    try:
        return policy_file.parse(text.encode())
    except policy_file.PolicyError:
        return Policy()


def _tags(clusters: Sequence[Snapshot]) -> Iterator[str]:
    # Batch has no cluster to tag, so there each queue and environment is at the top.
    tops = [each.tags for snapshot in clusters for each in snapshot.value(TAGGABLES) if not each.parent]
    counts = Counter(key for tags in tops for key in tags if key != "Name")
    ranked = sorted(counts, key=lambda key: (-counts[key], key))
    keys = [key for key in ranked if key in _read_back(f"tags: {{{_scalar(key)}: }}").tags]
    words: dict[str, list[str]] = defaultdict(list)
    for key in keys:
        # A prefix is kept, since billing:owner and tech:owner are two things.
        words[letters_of(key) or key].append(key)
    usual = [each for each in words.values() if plain_key(each[0]) in _ACCOUNTING][:_MOST_KEYS]
    others = [each for each in words.values() if each not in usual][:_MOST_KEYS]
    yield from (f"  {_tag(spellings, tops)}" for spellings in usual)
    if not usual:
        yield "  # Owner:  # required on every cluster; messages carry it"
    if others:
        yield "  # Also in use. Before passing one down, check that nothing stops or patches instances by it."
        yield from (_comment(_tag(spellings, tops), 2) for spellings in others)


def _tag(spellings: list[str], tops: Sequence[Tags]) -> str:
    """The key is the commonest spelling that every node can take."""
    key = next(filter(METADATA_KEY.fullmatch, spellings), "")
    if not key:
        fitted = fit_for_metadata(spellings[0])
        is_usable = letters_of(fitted) == letters_of(spellings[0]) and fitted and not is_reserved(fitted)
        key = fitted if is_usable else spellings[0]
    values = [{tags[each] for each in spellings if each in tags} for tags in tops]
    count, disagree = sum(map(bool, values)), sum(len(each) > 1 for each in values)
    settings = [] if count == len(tops) else ["required: false"]
    if aliases := [each for each in spellings if each != key]:
        settings.append(f"aliases: {_list(aliases)}")
    rule = f" {{{', '.join(settings)}}}" if settings else ""
    warning = f"; its spellings disagree on {disagree:,}" if disagree else ""
    return f"{_scalar(key)}:{rule}  # on {count:,} of {len(tops):,}{warning}"


def _match(target: Target) -> str:
    """With the account and region always, since a name is unique only within them."""
    name = re.sub(r"[^!-~]|,", "?", glob.escape(target.name))
    parts = {"platform": target.platform, "name": name, "account": target.account, "region": target.region}
    return f"match: {{{', '.join(f'{key}: {_scalar(value)}' for key, value in parts.items())}}}"


def _cluster(snapshot: Snapshot, ambiguous: bool) -> Iterator[str]:
    match, cluster = _match(snapshot.target), snapshot.value(CLUSTER)
    reasons = {
        "its queues could not be read": snapshot.lacks(QUEUES, GROUPS),
        "it has no queues that can be declared": not snapshot.applies(QUEUES),
        "it is being deleted": cluster and cluster.state == "deleting",
        "another cluster there has the same name": ambiguous,
    }
    if reason := next((reason for reason, applies in reasons.items() if applies), ""):
        yield _comment(f"- {match}  # left out: {reason}", 2)
        return
    yield f"  - {match}"
    yield "    continue: true"
    yield "    queues:"
    for queue in sorted(snapshot.value(QUEUES), key=lambda queue: queue.name):
        line = f"{_scalar(queue.name)}: {_list(queue.groups)}"
        reason = _undeclarable(snapshot.target, queue, line)
        yield _comment(f"{line}  # left alone: {reason}", 6) if reason else f"      {line}"
    can_roll = platform(snapshot.target.platform).profile.abilities.set_image is not None
    if uses := [use for use in snapshot.value(IMAGE_USES) if use.image and can_roll]:
        yield "    # images:  # approved AMIs; these are the ones in use"
        yield from (_comment(f"  {_scalar(use.resource)}: {_scalar(use.image)}", 4) for use in uses)


def _undeclarable(target: Target, queue: Queue, line: str) -> str:
    if queue.state == "deleting":
        return "it is being deleted"
    if not queue.groups:
        return "it has no group"
    entry = f"clusters: {{match: {{platform: {target.platform}}}, queues: {{{line}}}}}"
    exact = [each.queues for each in _read_back(entry).clusters] == [{queue.name: queue.groups}]
    return "" if exact and not any(map(is_glob, queue.groups)) else "a policy cannot hold these names"
