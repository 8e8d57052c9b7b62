"""Reports built straight from data, for sizes and texts that would be slow or impossible to reach through AWS."""

from datetime import date

from msgspec import structs

from hpc_warden.model import Target
from hpc_warden.model.findings import Details, Finding
from hpc_warden.model.setup import Setup
from hpc_warden.model.spend import Charge, RunRate, Unpriced
from hpc_warden.report import assemble
from hpc_warden.report.formats import FORMATS
from hpc_warden.store.records import GroupView, Overview, QueueView, Software, TagCount, Untagged
from hpc_warden.text import digest

NOW = 1_799_064_000
ACCOUNT = "012345678901"
HOSTILE = "=cmd()|'</script><script>window.owned=1</script>\"><img src=x>\x1b[31m\x9b2J\u202e"
LONG_NAMES = tuple(f"genomics-nextflow-production-spot-environment-{end}" for end in ("blue", "green"))
COMMAND = "aws pcs get-cluster --cluster-identifier 'a. 2. B' --region eu-west-1"


def cluster(name="research", account=ACCOUNT, **fields):
    target = Target(account, "eu-west-1", "pcs", name, f"arn:aws:pcs:eu-west-1:{account}:cluster/{digest(name)}")
    return Overview(target=target, **{"taggable": 4, "tagged": 4} | fields)


def finding(overview, rule="tags.missing", resource="cpu", **fields):
    target = overview.target
    where = {"platform": target.platform, "account": target.account, "region": target.region, "cluster": target.name}
    texts = {
        "summary": f"{resource} lacks CostCenter.",
        "why": "It is not billed.",
        "remedy": "Run `hpc-warden apply`.",
    }
    fields = {"severity": "warning", "owner": overview.owner} | where | texts | fields
    return Finding(id=digest(target.key, rule, resource), rule=rule, resource=resource, **fields)


def report(overviews, findings=(), previous=None, changes=(), partition="aws", region=""):
    return assemble(NOW, partition, findings, changes, overviews, previous, region)


def written(folder, estate):
    (path := folder / "report.html").write_bytes(FORMATS["html"].render(estate).encode())
    return path


def messy():
    """Namesakes, long names, owners in two cases, shared storage, a dozen queues, and 69 findings."""

    def rate(owner, usd):
        shared = Charge("", "", 600, False, "fs-1", False)
        return RunRate(charges=(Charge(owner, "10001", usd, True), shared), unpriced=(Unpriced("Spot", owner, "", 2),))

    old, older = Software("Slurm", "25.05", date(2026, 11, 30)), Software("ParallelCluster", "3.1.1", date(2023, 8, 10))
    labs = [
        cluster(f"lab-{n}", owner=owner, software=old, tagged=3, run_rate=rate(owner, 1000 * (n + 1)))
        for n, owner in enumerate(("climate", "Climate", "climate", "R&D = #1"))
    ]
    queues = [QueueView(f"q{n}", "ready", (f"g{n}",), ("g0",) if n == 11 else None, n == 11) for n in range(12)]
    groups = [GroupView(f"g{n}", "", "ready", 1, "") for n in range(12)]
    many = cluster("many", owner="ml", software=older, queues=tuple(queues), groups=tuple(groups))
    shared = cluster(
        "shared",
        software=Software("Slurm", "30.05", date(2031, 1, 1)),
        queues=(QueueView("genomics", "ready", LONG_NAMES, None, False),),
        groups=tuple(GroupView(name, "", "ready", 1, "") for name in LONG_NAMES),
        taggable=12,
        tagged=4,
        others_tags=(TagCount("bio", 9, 2),),
        untagged=(Untagged("bio", LONG_NAMES[0], "7 nodes of", ("CostCenter",), 7, ("i-1", "i-2")),),
    )
    namesake = cluster("many", "111122223333", owner="ml", taggable=None, unread={"nodes": "denied"})
    nodes = Details(tuple(f"i-{n:017x}" for n in range(200)))
    findings = [
        finding(labs[0], "health.failed", severity="critical", remedy=f"Set `a: b`. See `{COMMAND}`.", details=nodes),
        finding(labs[1], "versions.end-of-life", "lab-1", severity="critical", summary="Slurm 25.05 has ended."),
        finding(many, "versions.end-of-life", "many", severity="critical", summary="3.1.1 has ended."),
        finding(many, "mappings.drift", "q11"),
        finding(labs[2], "spend.idle", monthly_usd=120),
        finding(labs[3], "spend.idle", exempt="Until March"),
        finding(labs[3]),
        finding(namesake),
        finding(shared, resource=LONG_NAMES[0], owner="bio"),
        *(finding(many, "site.spare", f"spare-{n:02}", remedy=f"Remove spare-{n:02}.") for n in range(60)),
    ]
    overviews = [*labs, many, shared, namesake]
    before = report(overviews, [*findings[2:], *(finding(labs[0], resource=f"mended-{n}") for n in range(9))])
    setup = Setup(policy="3f9c1e7ab2d04c55", rules="70b1d2c94e5a8f36")
    return structs.replace(report(overviews, findings, before.baseline), setup=setup)


def large():
    """500 clusters and 5,000 findings, of which 100 are critical and 200 exempt."""
    releases = [("24.11", date(2026, 5, 31)), ("25.11", date(2027, 5, 31)), ("26.05", date(2027, 11, 30))]
    overviews = [
        cluster(
            f"lab-{n:03}",
            f"{n % 7:012}",
            owner=f"team-{n % 40}",
            software=Software("Slurm", *releases[n % 3]),
            queues=(QueueView("batch", "ready", ("cpu", "old"), ("cpu", "gpu"), True),),
            groups=tuple(GroupView(name, "", "ready", n % 9, "") for name in ("cpu", "gpu", "old")),
            taggable=40,
            tagged=40 - n % 40,
            unread={"nodes": "DescribeInstances was denied"} if n % 50 == 7 else {},
        )
        for n in range(500)
    ]
    findings = [
        finding(
            overviews[n // 20 * 2],
            "health.failed" if n % 50 == 0 else ("tags.missing", "versions.image", "mappings.drift")[n % 3],
            f"group-{n:04}",
            severity="critical" if n % 50 == 0 else "warning",
            exempt="Grant ends in March" if n % 25 == 1 else "",
            details=Details(nodes=(f"i-{n:017x}",)),
        )
        for n in range(5000)
    ]
    return report(overviews, findings, report(overviews, findings[30:]).baseline)
