import html
import re
import subprocess
import sys
from datetime import date

import pytest

from hpc_warden.model import Target
from hpc_warden.report.formats import FORMATS
from hpc_warden.store.records import Overview, Software
from tests.report import estates
from tests.report.estates import ACCOUNT, cluster, finding, report

FINE = cluster("fine")


def words(page, id_):
    section = re.search(f'<section id="{id_}".*?</section>', page, re.DOTALL)[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", section)).split())


def shown(estate, id_):
    return words(FORMATS["html"].render(estate), id_)


def wires(page):
    return re.findall(r'<path class="(\w+)" d="M0 \d+C', page)


def account(**unread):
    return Overview(target=Target.of_account(ACCOUNT), unread=unread)


@pytest.mark.parametrize(
    ("estate", "headline"),
    [
        (report([FINE]), "Every cluster is compliant"),
        (report([FINE], [finding(FINE, "tags.differs", severity="info")]), "Every cluster is compliant"),
        (report([account()]), "No clusters were found"),
        (report([account(account="denied")]), "Compliance is not known"),
        (report([FINE, account(**{"us-west-2 pcs": "denied"})]), "Compliance is not known"),
        (report([cluster(unread={"nodes": "denied"})]), "Compliance is not known"),
        (report([FINE], [finding(FINE, "versions.unverified", severity="info")]), "could not be fully verified"),
        (report([FINE], [finding(FINE, exempt="Legacy")]), "apart from exemptions"),
        (report([FINE], [finding(FINE)]), "1 warning to look at"),
        (report([FINE], [finding(FINE, severity="critical")]), "1 of 1 cluster has critical findings"),
    ],
)
def test_the_headline_claims_no_more_than_was_read(estate, headline):
    assert headline in shown(estate, "summary")


def test_tag_coverage_never_rounds_up_or_counts_what_was_unread():
    overviews = [
        cluster("a", owner="physics", taggable=1000, tagged=999),
        cluster("b", owner="aero"),
        cluster("c", owner="aero", taggable=None, unread={"tags": "denied"}),
    ]
    assert "physics 99% 999 of 1,000 aero 100% 4 of 4 1 unread" in shown(report(overviews), "tags")


def test_the_timeline_puts_the_soonest_first_and_supports_nothing_unknown():
    ends = {"26.05": date(9999, 1, 1), "25.11": date(2027, 1, 4), "24.11": date(2027, 1, 3), "99.01": None}
    overviews = [cluster(version, software=Software("Slurm", version, day)) for version, day in ends.items()]
    estate = report([*overviews, cluster("dark")], [finding(overviews[1], "versions.end-of-life", "25.11")])

    found = re.findall("Ended|Ending|Supported|Unverified|Unread", shown(estate, "versions"))
    assert found == ["Ended", "Ending", "Supported", "Unverified", "Unread"]


def test_a_finding_is_not_resolved_by_losing_sight_of_it():
    spoke = cluster("spoke", "111122223333")
    before = report([FINE, spoke], [finding(FINE), finding(spoke)]).baseline

    blind = report([cluster("fine", unread={"tags": "denied"}), account(organization="denied")], previous=before)
    assert "0 resolved" in shown(blind, "changes")

    later = shown(report([FINE], previous=blind.baseline), "changes")
    assert "Resolved fine" in later
    assert "Gone spoke" in later


def test_a_scan_draws_drift_and_held_changes_and_the_next_tells_what_changed(cli, site):
    research = site.pcs("research")
    cpu, old = research.group("cpu"), research.group("old")
    research.group("gpu")
    research.queue("batch", [cpu, old], stack="owner")
    policy = "clusters: [{match: {name: research}, queues: {batch: [cpu, gpu], debug: [cpu]}}]"

    first = cli("scan", "--format", "html", policy=policy).stdout
    assert "Drift: batch lacks gpu, and should not hold old." in words(first, "clusters")
    assert "Drift: debug is declared with cpu, and does not exist." in words(first, "clusters")
    assert wires(first) == ["live", "extra", "lacking", "lacking"]
    assert re.search("no earlier run .* Held research / batch", words(first, "changes"))
    assert "<code>hpc-warden apply --only mappings</code>" in first

    research.queue("debug", [cpu])
    old.set_status("UPDATE_FAILED", "No such AMI")
    second = words(cli("scan", "--format", "html").stdout, "changes")
    assert re.search(
        "Critical research / old health.failed .* Resolved research / debug mappings.missing-queue", second
    )


def test_clusters_that_share_a_rule_each_have_their_own_reason():
    attention = shown(estates.messy(), "attention")

    assert "lab-1 : Slurm 25.05 has ended. many (012345678901) : 3.1.1 has ended." in attention


def test_one_clusters_many_reasons_do_not_crowd_out_anothers():
    noisy, quiet = cluster("a"), cluster("b")
    findings = [*(finding(noisy, resource=f"g{n}") for n in range(9)), finding(quiet)]

    assert re.search("b : cpu lacks CostCenter.* 7 more findings", shown(report([noisy, quiet], findings), "attention"))


def test_the_resolved_tile_says_what_was_resolved_and_the_new_have_their_own():
    assert "New 2 findings since the last run Resolved 9 tags.missing Tag" in shown(estates.messy(), "summary")


def test_owners_that_differ_only_in_case_are_one():
    estate = estates.messy()

    assert "climate 75% 9 of 12" in shown(estate, "tags")
    assert "climate $6,000" in shown(estate, "spend")
    assert "Climate" not in FORMATS["html"].render(estate)


@pytest.mark.parametrize(
    ("declared", "rules", "note", "drawn"),
    [
        ('["gpu-*"]', {"unknown-group"}, "unknown group", ["live", "lacking"]),
        ('[cpu, "gpu-*"]', {"unknown-group"}, "unknown group", ["live", "lacking"]),
        ("[cpu, gpu]", {"unknown-group"}, "unknown group", ["live", "lacking"]),
        ("[gpu]", {"unknown-group"}, "unknown group", ["live", "lacking"]),
        ("[big, gpu]", {"unknown-group", "drift"}, "drift", ["extra", "lacking", "lacking"]),
        ('["c*"]', set(), "as declared", ["live"]),
    ],
)
def test_the_picture_agrees_with_the_findings(cli, site, declared, rules, note, drawn):
    research = site.pcs("research")
    research.queue("batch", [research.group("cpu")])
    research.group("big", minimum=1)
    policy = f"clusters: [{{match: {{name: research}}, queues: {{batch: {declared}}}}}]"

    page = cli("scan", "--format", "html", policy=policy).stdout

    assert set(re.findall(r"mappings\.([\w-]+)", words(page, "findings"))) == rules
    assert f"batch {note} " in words(page, "clusters")
    assert ("Drift:" in words(page, "clusters"), wires(page)) == ("drift" in rules, drawn)


def test_a_cluster_that_is_being_deleted_shows_no_drift(cli, site):
    research = site.pcs("research")
    research.queue("batch", [research.group("cpu")])
    research.group("gpu")
    research.set_status("DELETING")
    policy = "clusters: [{match: {name: research}, queues: {batch: [gpu], debug: [cpu]}}]"

    page = cli("scan", "--format", "html", policy=policy).stdout

    assert "batch not checked" in words(page, "clusters")
    assert ("debug" in words(page, "clusters"), wires(page)) == (False, ["live"])


def test_batchs_resources_count_under_their_own_owners_and_are_named(cli, site):
    spot = site.batch.environment("spot", tags={"Owner": "bio"})
    [node] = spot.launch(1)
    site.batch.queue("train", [spot], tags={"Owner": "ml", "CostCenter": "1"})
    policy = "tags: {Owner: , CostCenter: }"

    page = cli("scan", "--format", "html", policy=policy).stdout
    assert "by owner bio 0% 0 of 4 ml 100% 1 of 1 Resources" in words(page, "tags")
    assert "compute environment spot batch bio CostCenter" in words(page, "untagged")
    assert re.search(
        f"1 node, 1 interface and 1 volume of spot {node.id}.* batch bio Owner, CostCenter", words(page, "untagged")
    )

    own = cli("scan", "--format", "html", "--owner", "ml").stdout
    assert "by owner ml 100% 1 of 1 Resources" in words(own, "tags")
    assert 'id="untagged"' not in own


def test_what_a_stored_row_has_no_room_to_name_is_still_counted(deploy, site):
    environment = site.batch.environment("cpu", tags={"Owner": "ml", "CostCenter": "1"})
    for n in range(150):
        site.batch.queue(f"{n}".rjust(128, "q"), [environment], tags={"Owner": f"{n}".rjust(250, "o")})
    stack = deploy("tags: {Owner: , CostCenter: }", duties=[])
    stack.run()

    [overview] = stack.report().clusters
    assert 0 < len(overview.untagged) < len(overview.others_tags) < 150
    amounts = re.findall(r'data-amount="(\d+)"', FORMATS["html"].render(stack.report()))
    assert sum(map(int, amounts)) == overview.taggable - overview.tagged == 150


def test_the_page_grows_no_faster_than_the_estate():
    def size(clusters):
        overviews = [cluster("batch", f"{n:012}", owner=f"team-{n}", tagged=1) for n in range(clusters)]
        return len(FORMATS["html"].render(report(overviews, map(finding, overviews))))

    assert size(400) < 4 * size(100)


def test_only_the_page_loads_jinja():
    code = "import sys, hpc_warden.engine.compliance; sys.exit('jinja2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
