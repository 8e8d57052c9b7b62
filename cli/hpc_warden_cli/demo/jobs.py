"""One chapter for each of hpc-warden's jobs, of about a screen. Each goes on from where the last left the estate."""

from collections.abc import Iterable

from hpc_warden.report.standings import tag_coverage
from hpc_warden.text import counted
from hpc_warden_cli import tables
from hpc_warden_cli.demo import estate
from hpc_warden_cli.demo.story import Story
from hpc_warden_cli.tables import spend
from hpc_warden_standin import Call

_BURST = 128


def tag(story: Story) -> None:
    stack, site = story.stack, story.estate
    story.chapter("1. Tag: every node carries its cluster's tags")
    story.say(
        "A bill can be split only by the tags on each node and disk, and those often lack their cluster's. "
        f"At first, {_coverage(story)} have every tag that the policy requires."
    )
    story.enforce("tags")
    stack.run(2)
    story.say("With EnforceTags=true, hpc-warden copies the tags down:")
    tables.row(story.console, "applied", f"{counted(len(story.made('tags')), 'change')} to clusters, queues and groups")
    tables.row(story.console, "applied", f"{len(_tagged(stack.estate_writes))} nodes, volumes and interfaces")
    story.say("It tags a file system that a cluster owns:")
    story.changes(change for change in story.made("tags") if change.resource == site.scratch)
    writes = sum(site.shared in str(call.params) for call in stack.estate_writes)
    story.say(f"It makes {counted(writes, 'write')} to a file system that two clusters share.")
    if left := [finding for finding in stack.findings("tags.") if finding.rule in ("tags.invalid", "tags.differs")]:
        story.say("It reports a value that someone chose, and does not overwrite it:")
        story.findings(left)
    before = len(stack.aws.calls)
    stack.put(*estate.launch(site, _BURST))
    calls = stack.aws.calls[before:]
    story.say(
        f"Then {_BURST} nodes launch at once. As their events arrive, {len(_tagged(calls))} nodes, volumes and "
        f"interfaces are tagged, in {counted(len(calls), 'AWS call')}."
    )
    stack.run()
    story.say(f"Now {_coverage(story)} have every required tag.")


def _coverage(story: Story) -> str:
    coverage = tag_coverage("", story.stack.report().clusters)
    return f"{coverage.tagged:,} of {counted(coverage.taggable, 'resource')}"


def _tagged(calls: Iterable[Call]) -> set[str]:
    return {id_ for call in calls if call.operation == "CreateTags" for id_ in call.params["Resources"]}


def reconcile(story: Story) -> None:
    stack = story.stack
    story.chapter("2. Reconcile: each queue holds the node groups that you declare")
    story.say("The policy says which node groups belong in each queue. These differ from it:")
    story.findings(stack.findings("mappings."))
    told = len(stack.messages())
    story.enforce("tags", "mappings")
    stack.run(4)
    story.say("With EnforceMappings=true, hpc-warden corrects the queues that it safely can:")
    story.changes(story.made("mappings"))
    if announced := [message for message in stack.messages()[told:] if message.attributes["kind"] == "change"]:
        story.say(f"Owners hear of each change, in {counted(len(announced), 'email')} like this one:")
        story.email(announced[0])
    if left := stack.findings("mappings."):
        story.say("It never updates a whole cluster, which could end jobs, so this is left to you:")
        story.findings(left)


def enforce_versions(story: Story) -> None:
    stack = story.stack
    story.chapter("3. Enforce versions: supported software, on approved images")
    story.say("hpc-warden checks ParallelCluster, its cookbook, Slurm and every AMI:")
    story.findings(finding for finding in stack.findings("versions.") if finding.severity != "info")
    story.say("It upgrades no cluster itself. `hpc-warden upgrade CLUSTER` gives the steps.")
    story.enforce("tags", "mappings", "versions")
    stack.run(3)
    story.say("With EnforceVersions=true, it moves one node group to the approved AMI first:")
    story.changes(story.made("versions"))
    for change in stack.report().changes:
        if change.duty == "versions" and change.state == "held":
            tables.row(story.console, "held", f"{change.cluster}/{change.resource}: {change.reason}")


def price(story: Story) -> None:
    story.chapter("4. Price: what it costs, who pays, and what is wasted")
    story.say("hpc-warden prices what is running, and splits that by its tags. The demo's prices are made up.")
    spend.in_full(story.console, story.stack.report())
    for finding in story.stack.findings("spend."):
        tables.detail(story.console, finding.summary)


def notify(story: Story) -> None:
    stack = story.stack
    story.chapter("5. Notify: one message for each failure, with its cause")
    story.say("From its first pass, hpc-warden told of failures that no cluster's status shows:")
    for message in stack.messages():
        if message.attributes["kind"] == "opened":
            story.subjects([message])
            tables.detail(story.console, message.body.partition("\n")[0], "dim")
    told = len(stack.messages())
    # Nobody has mended the boot loop, which would otherwise seem to have stopped.
    estate.die_at_boot(story.estate.dynamics)
    stack.wait(60)
    stack.put(*estate.break_things(story.estate))
    stack.run()
    failures = stack.messages()[told:]
    story.say(f"Now a node group, a fleet and 200 jobs fail. That makes {counted(len(failures), 'email')}:")
    for message in failures:
        if message.attributes.get("rule") == "health.protected":
            story.email(message)
        else:
            story.subjects([message])
    estate.mend(story.estate)
    stack.run()
    story.say("Someone restarts the fleet. Once hpc-warden has seen it healthy, it says so:")
    story.subjects(stack.messages()[told + len(failures) :])
