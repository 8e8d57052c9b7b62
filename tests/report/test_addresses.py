"""Every view of the page has an address, and every number leads to what it counts."""

import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from tests.report import estates
from tests.report.estates import HOSTILE, cluster, finding, report, written

ROWS = "#findings summary"
SIGNED = "/reports/report.html?X-Amz-Credential=AKIDEXAMPLE%2F20270104%2Fs3&X-Amz-Security-Token=a%2Bb%3D&owner=nobody"


@pytest.fixture(scope="module")
def presigned(messy_file):
    """Like S3, it refuses an address whose query string has changed at all."""

    class Bucket(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path == SIGNED else 403)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(messy_file.read_bytes() if self.path == SIGNED else b"SignatureDoesNotMatch")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}{SIGNED}"
        server.shutdown()


@pytest.fixture(params=["messy", "presigned"])
def address(request):
    return request.getfixturevalue(request.param)


def view(tab):
    fields = "[...document.querySelectorAll('input, select')].map(e => e.value)"
    rows = tab.texts("[data-rows] > *, .fold li")
    return tab.evaluate(fields), rows, tab.texts("[role=status]"), tab.texts("[open] > summary")


def test_a_view_survives_a_reload_and_opens_the_same_elsewhere(tab, address):
    tab.open(address)
    whole = view(tab)
    tab.press("#resolved summary")
    tab.choose("clusters", "owner", "R&D = #1")
    tab.choose("findings", "owner", "ml")
    tab.type("/spare")
    tab.press("#findings [data-more]")
    tab.press(ROWS, "spare-57")
    chosen, link = view(tab), tab.evaluate("location.href")
    assert chosen != whole
    assert (len(tab.texts(ROWS)), tab.texts(".cluster h3")) == (60, ["lab-3"])
    assert link.startswith(f"{address}#")

    tab.reload()
    assert view(tab) == chosen
    tab.open(link)
    assert view(tab) == chosen


def test_the_filter_and_the_list_agree_after_leaving_the_page_and_coming_back(tab, address):
    tab.open(address)
    tab.choose("findings", "owner", "climate")
    chosen = view(tab)

    tab.go_to("about:blank")
    tab.go(-1)

    assert view(tab) == chosen
    assert len(tab.texts(ROWS)) == 3


def test_back_and_forward_step_through_filters_and_a_search_is_one_step(tab, address):
    tab.open(address)
    views = [view(tab)]
    for step in (lambda: tab.choose("findings", "owner", "ml"), lambda: tab.type("/q11"), lambda: tab.press(".tile")):
        step()
        views.append(view(tab))

    for steps, expected in ((-1, 2), (-1, 1), (-1, 0), (1, 1), (2, 3)):
        tab.go(steps)
        assert view(tab) == views[expected]


@pytest.mark.parametrize("size", [{"width": 1280, "height": 900}, {"width": 375, "height": 667}])
def test_an_attention_line_shows_its_remedy_and_back_returns_to_the_line(tab, address, size):
    tab.open(address, **size)
    tab.evaluate("document.querySelector('#attention a').focus()")
    before = tab.evaluate("scrollY")

    tab.press("#attention a", "health.failed")
    assert tab.in_sight(".command code") == [estates.COMMAND]
    assert tab.in_sight(".cluster") == []

    tab.go(-1)
    assert tab.wait_for(f"scrollY === {before}")
    assert tab.in_sight(":focus") == ["health.failed"]
    assert tab.evaluate("location.href") == address

    tab.go(1)
    assert tab.wait_for(f"scrollY > {before}")
    assert tab.in_sight(".command code") == [estates.COMMAND]


def test_after_an_attention_line_the_down_key_scrolls(tab, messy):
    tab.open(messy)
    tab.press("#attention a", "site.spare")
    arrived, top = view(tab), tab.evaluate("scrollY")

    tab.key("ArrowDown")

    assert tab.wait_for(f"scrollY > {top}")
    assert view(tab) == arrived


def test_the_bar_at_the_top_keeps_the_filters(tab, messy):
    tab.open(f"{messy}#findings?owner=bio")
    chosen = view(tab)

    tab.press("nav a", "Clusters")

    assert view(tab) == chosen
    assert tab.evaluate("location.hash") == "#clusters?findings.owner=bio"


def test_every_link_leads_somewhere_and_every_number_to_as_many(tab, messy):
    tab.open(messy)
    links = tab.evaluate("""[...document.links].map(link => {
        link.click();
        const target = document.getElementById(link.hash.slice(1).split('?')[0]);
        const status = target?.matches('[data-page]') ? target.querySelector('[role=status]').textContent : null;
        const figure = link.matches('.bars a') ? link.lastElementChild : link.querySelector('strong') ?? link;
        return {hash: link.hash, words: figure.textContent.trim(), status, isShown: target?.checkVisibility()};
    })""")
    assert [link for link in links if not link["isShown"]] == []

    to_lists = [link for link in links if link["status"] and "?" in link["hash"]]
    empty = [link["words"] for link in to_lists if re.match("0 |none", link["status"])]
    assert [words for words in empty if not words.startswith("0")] == []

    figures = 0
    for link in to_lists:
        leads_to = link["status"].split()[0]
        if coverage := re.fullmatch(r"\d\d?% (\d+) of (\d+)", link["words"]):
            assert int(leads_to) == int(coverage[2]) - int(coverage[1]), link
        elif (figure := re.match(r"(\$?[\d,]+)(?: (?!more)|$)", link["words"])) and figure[1] != "0":
            assert leads_to == figure[1], link
        else:
            continue
        figures += 1
    assert figures > 40


def test_an_owners_coverage_leads_to_its_resources_and_those_to_their_remedy(tab, messy):
    tab.open(messy)

    tab.press("#tags a", "bio")
    assert tab.in_sight("#untagged tbody th") == [f"7 nodes of {estates.LONG_NAMES[0]} i-1, i-2 and 5 more"]

    tab.press("#untagged .shown a", "Its findings")
    assert tab.in_sight(".command code") == ["hpc-warden apply"]

    tab.press("#tags a", "No owner")
    assert tab.texts("#untagged [role=status], #untagged tbody i") == ["1 of 12 resources", "No owner"]


def test_the_resolved_tile_leads_to_all_that_was_resolved(tab, messy):
    tab.open(messy)
    tab.press(".tile", "Resolved")

    assert len(tab.in_sight("#resolved li")) == 9


def test_an_address_from_another_days_report_shows_nothing_as_if_it_matched(tab, messy):
    tab.open(f"{messy}#findings?owner=geology&show=x&open=%&nosuch.part=1")
    assert tab.texts(f"{ROWS}, #findings [data-none]") == ["Nothing matches these filters."]
    assert tab.evaluate("document.querySelector('#findings [name=owner]').value") == "geology"

    tab.go_to(f"{messy}#finding-0000000000000000")
    assert "not in this report" in tab.in_sight("[role=alert]")[0]
    assert tab.heard("Runtime.exceptionThrown") == []


def test_any_text_can_be_an_owner_in_an_address_and_stays_text(tab, tmp_path):
    overviews = [cluster(f"c{n}", owner=owner, tagged=1) for n, owner in enumerate((HOSTILE, "All", "a\nb", "a", ""))]
    tab.open(written(tmp_path, report(overviews, map(finding, overviews))).as_uri())

    for link in tab.evaluate("[...document.querySelectorAll('#tags .bars a')].map(a => a.href)"):
        tab.open(link)
        assert tab.texts("#untagged [role=status]") == ["3 of 15 resources"]
        assert tab.evaluate("[window.owned ?? 0, document.images.length]") == [0, 0]


def test_the_addresses_in_the_docs_set_the_filters_that_they_name(tab, messy):
    manual = (Path(__file__).parents[2] / "docs/reports.md").read_text()
    examples = re.findall(r"^\| `(#\w+\?[^`]+)`", manual, re.MULTILINE)
    assert examples

    for example in examples:
        tab.open(messy + example)
        assert len(tab.texts("select.set")) == example.count("=") - example.count("open=")
        assert tab.texts("[data-none]") == []
