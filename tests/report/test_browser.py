import shutil
import subprocess

import pytest

from hpc_warden.store.records import GroupView, QueueView
from tests.report import estates
from tests.report.estates import HOSTILE, cluster, finding, report, written

ROWS = "#findings details summary"


@pytest.fixture
def page(tmp_path):
    wiring = {
        "queues": (QueueView(HOSTILE, "ready", (HOSTILE,), ("cpu",), True),),
        "groups": (GroupView(HOSTILE, "", "ready", 1, HOSTILE),),
    }
    odd, old = cluster(HOSTILE, owner=HOSTILE, **wiring), cluster("old", owner="aero")
    findings = [
        finding(odd, "health.failed", HOSTILE, severity="critical", summary=HOSTILE, remedy=f"`{HOSTILE}`"),
        finding(odd, resource="gpu"),
        finding(old, "versions.slurm", exempt=HOSTILE),
    ]
    return written(tmp_path, report([odd, old, cluster("dark", unread={"nodes": HOSTILE}), cluster("fine")], findings))


def test_the_page_asks_for_nothing_runs_no_ones_text_and_fits_a_phone(tab, page):
    tab.open(page.as_uri(), width=360)
    tab.press(ROWS)

    assert [r["request"]["url"] for r in tab.heard("Network.requestWillBeSent")] == [page.as_uri()]
    assert tab.heard("Log.entryAdded") == tab.heard("Runtime.exceptionThrown") == []
    assert tab.evaluate("[window.owned ?? 0, document.images.length, document.scripts.length]") == [0, 0, 1]
    assert "<script>window.owned=1</script>" in tab.texts("#findings dd code")[0]
    assert tab.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")


def test_the_pages_policy_stops_a_script_that_got_in(tab, page):
    page.write_bytes(page.read_bytes().replace(b"<main>", b"<main><script>window.owned = 1</script>"))
    tab.open(page.as_uri())

    assert tab.evaluate("window.owned") is None
    assert "Content Security Policy" in tab.heard("Log.entryAdded")[0]["entry"]["text"]


def test_findings_are_filtered_and_searched_by_keyboard(tab, page):
    tab.open(page.as_uri())
    tab.type("/GPU costcenter")
    assert ["gpu lacks" in row for row in tab.texts(ROWS)] == [True]

    tab.choose("findings", "status", "exempt")
    assert tab.texts(f"{ROWS}, #findings [data-none]") == ["Nothing matches these filters."]

    tab.press("#findings [type=reset]")
    assert len(tab.texts(ROWS)) == 3

    tab.press(".tile.exempt")
    assert tab.texts(f"{ROWS} .badge") == ["Exempt"]

    tab.press(".cluster .foot a")
    assert tab.texts(f"{ROWS} .badge") == ["Critical", "Warning"]


def test_the_theme_follows_the_system_until_it_is_switched_and_a_reload_keeps_that(tab, page):
    def is_dark():
        return tab.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]) < 128")

    for scheme in ("light", "dark"):
        tab.open(page.as_uri(), scheme=scheme)
        assert is_dark() == (scheme == "dark")
        tab.press("#theme")
        assert is_dark() != (scheme == "dark")
        tab.reload()
        assert is_dark() != (scheme == "dark")
        tab.press("#theme")


def test_without_scripts_all_shows_and_standings_differ_by_more_than_colour(tab, page):
    tab.open(page.as_uri(), scripts=False)

    assert len(tab.texts(ROWS)) == 3
    assert tab.texts(".cluster .badge") == ["Critical", "Unread", "Exempt", "Compliant"]
    assert tab.texts("button, input") == []
    signs = tab.evaluate("[...document.querySelectorAll('.mark')].map(e => getComputedStyle(e, '::before').content)")
    assert len(set(signs)) == 6


def test_5000_findings_come_a_page_at_a_time_and_each_can_be_reached(tab, tmp_path):
    estate = estates.large()
    tab.open(written(tmp_path, estate).as_uri())
    assert tab.texts(":is(#clusters, #findings) [role=status]") == ["500", "5,000"]
    assert (len(tab.texts(".cluster")), len(tab.texts(ROWS))) == (12, 50)

    tab.choose("findings", "status", "critical")
    tab.press("#findings [data-more]")
    assert tab.texts(f"{ROWS} .badge") == ["Critical"] * 100

    tab.press("#findings [type=reset]")
    tab.type(f"/i-{4999:017x}")
    assert ["group-4999" in row for row in tab.texts(ROWS)] == [True]

    tab.evaluate("document.querySelector('.dense .cell:last-child').click()")
    assert tab.evaluate("document.activeElement.querySelector('h3').textContent") == "lab-499"
    assert "lab-499" in tab.in_sight(".cluster h3")


@pytest.mark.parametrize("size", [{"width": 1280, "height": 720}, {"width": 375, "height": 667}])
def test_the_first_screen_names_the_critical_among_500_clusters(tab, tmp_path, size):
    overviews = [cluster(f"lab-{n:03}") for n in range(500)]
    findings = [finding(overviews[70 * n], f"site.rule-{n}", severity="critical") for n in range(7)]
    tab.open(written(tmp_path, report(overviews, findings)).as_uri(), **size)

    assert tab.in_sight(".cell.critical") == [each.cluster for each in findings]
    assert tab.texts("#attention h3") == [each.rule for each in findings]


@pytest.mark.parametrize("width", [320, 700, 920, 1000, 1280])
def test_no_name_is_cut_short_and_no_years_overlap(tab, messy, width):
    tab.open(messy, width=width)

    assert "lab-0, lab-1, lab-2, lab-3" in tab.texts("#versions .users")
    assert set(estates.LONG_NAMES) <= set(tab.texts(".box b"))
    names = "document.querySelectorAll('.box b, .cell, .users, .timeline b, .bars b, html')"
    assert tab.evaluate(f"[...{names}].filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.textContent)") == []
    years = "[...document.querySelectorAll('.axis text:not(.today)')].map(e => e.getBoundingClientRect())"
    edges = tab.evaluate(f"{years}.flatMap(box => [box.left, box.right])")
    assert len(edges) >= 8
    assert edges == sorted(edges)


def test_the_last_of_twelve_queues_is_in_sight_if_it_has_drifted_and_its_wires_meet_their_boxes(tab, messy):
    tab.open(messy)
    tab.press(".cell", "many")

    assert "q11" in tab.in_sight(".named .box b")
    gaps = tab.evaluate("""{
        const wire = document.querySelector('.named path.lacking').getBoundingClientRect();
        const boxes = [...document.querySelectorAll('.named .box')];
        const middle = name => {
            const box = boxes.find(e => e.firstChild.textContent === name).getBoundingClientRect();
            return box.y + box.height / 2;
        };
        [wire.top - middle('q11'), wire.bottom - middle('g0')]
    }""")
    assert gaps == pytest.approx([0, 0], abs=2)


def test_a_command_is_reached_and_copied_by_keyboard(tab, messy):
    tab.call("Browser.grantPermissions", permissions=["clipboardReadWrite", "clipboardSanitizedWrite"])
    tab.open(f"{messy}#findings?rule=health.failed")
    tab.press(ROWS)
    tab.key("Tab")
    assert tab.texts(":focus, [open] .command code") == [estates.COMMAND, "Copy"]

    tab.key("Enter", text="\r")
    assert tab.wait_for("document.activeElement.textContent === 'Copied'")
    assert tab.evaluate("navigator.clipboard.readText()") == estates.COMMAND


def printed(tab):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on PATH")
    text = subprocess.run(["pdftotext", "-raw", "-", "-"], input=tab.pdf(), capture_output=True, check=True).stdout
    return [" ".join(page.split()) for page in text.decode().split("\f")]


@pytest.mark.parametrize("scripts", [True, False])
def test_paper_has_every_remedy_node_and_folded_row(tab, messy, scripts):
    estate = estates.messy()
    setup = estate.setup
    tab.open(messy, scripts=scripts)

    pages = printed(tab)
    text = " ".join(pages)
    assert f"2027-01-04 12:00 UTC · hpc-warden {setup.version} · policy {setup.policy}" in pages[0]
    assert f"site rules {setup.rules}" in pages[0]
    assert [each.remedy for each in estate.findings if "`" not in each.remedy and each.remedy not in text] == []
    assert [node for each in estate.findings for node in each.details.nodes if node[2:] not in text] == []
    assert [seen.resource for seen in estate.resolved if seen.resource not in text] == []
    assert estates.COMMAND in text
    assert text.count("not in the policy") == 12
    assert "Filtered" not in text
    assert tab.texts("details[open]") == []


def test_paper_says_which_filter_is_in_force_and_what_it_leaves_out(tab, messy):
    tab.open(f"{messy}#findings?owner=ml&search=spare")

    first, *rest = printed(tab)
    assert "Findings: Filtered by Owner: ml; Search: spare. This leaves out 9 of 69 entries." in first
    assert "Remove spare-59." in " ".join(rest)
    assert estates.COMMAND not in " ".join(rest)
