"""A site's own rules on live clusters, in the commands and in the stack."""

import json
import socket
import sys
from pathlib import Path

import pytest

from hpc_warden.site import runner
from tests.stored import stored_findings

BIG = """
    @rule("big", urgent=True)
    def big(cluster):
        "Large groups cost a lot."
        for group in cluster.groups:
            if group.maximum > 8:
                yield Problem(group, f"{group} is too big", "Shrink it")
"""
EVERYTHING = """
    import json

    @rule("show", severity="info")
    def show(cluster):
        yield Problem(cluster, json.dumps([cluster.platform, cluster.version, cluster.tags.get("Owner")]))
        for queue in cluster.queues:
            yield Problem(queue, json.dumps([queue.groups, queue.tags.get("Team")]))
        for group in cluster.groups:
            nodes = [node.age.days for node in cluster.nodes if node.group == group.name]
            yield Problem(group, json.dumps([group.instance_types, len(group.images), nodes]))
"""


def failing(body):
    return f"import os, sys\n@rule('bad')\ndef bad(cluster):\n    {body}\n"


def own(result):
    return [pair for pair in result.rules if pair[0].startswith("site.")]


def error_of(result):
    (summary,) = (each["summary"] for each in result.findings if each["rule"] == "site.error")
    return summary


def endings(stack):
    records = stored_findings(stack.store)
    return {each.finding.rule: each.ending for each in records if each.finding.rule.startswith("site.")}


@pytest.fixture
def group(site):
    cluster = site.pcs("research", tags={"Owner": "lab"})
    cluster.group("small", maximum=8)
    return cluster.group("large", maximum=9, tags={"Owner": "ml"})


def test_rules_are_loaded_only_when_named_and_their_findings_are_like_any_other(group, rules, as_json):
    folder = rules(limits=BIG)

    without, result = as_json("scan"), as_json("scan", "--rules", folder, "--rule", "site.big")

    assert own(without) == []
    (found,) = result.findings
    assert (found["resource"], found["owner"], found["why"]) == ("large", "ml", "Large groups cost a lot.")
    assert (found["summary"], found["remedy"], result.code) == ("large is too big.", "Shrink it.", 1)


def test_plan_lists_them_and_plans_nothing(group, rules, cli, as_json):
    folder = rules(limits=BIG)

    assert "large is too big" in cli("plan", "--rules", folder).stdout
    assert as_json("plan", "--rules", folder).changes == []


def test_each_platform_is_shown_in_the_same_way_whatever_the_policy_asks_to_be_read(site, rules, as_json):
    cluster = site.pcs("research", tags={"Owner": "lab"}, slurm="25.11")
    cpu = cluster.group("cpu", instance_type="c7i.xlarge")
    cluster.queue("normal", [cpu], tags={"Team": "ml"}), cpu.launch(1, age=2 * 86400)
    site.parallelcluster("legacy", version="3.11.1", queues={"gpu": {"a10": "g5.xlarge"}}).launch(1, "gpu", "a10")
    site.batch.queue("genomics", [site.batch.environment("spot")], tags={"Team": "bio"})
    site.hyperpod("train", groups={"workers": {"count": 2, "partition": "main"}}, tags={"Owner": "ml"})

    found = as_json("scan", "--rules", rules(show=EVERYTHING), "--rule", "site.*").findings

    shown = {each["resource"]: json.loads(each["summary"].rstrip(".")) for each in found}
    assert [shown[name] for name in ("research", "legacy", "batch", "train")] == [
        ["pcs", "25.11", "lab"],
        ["parallelcluster", "3.11.1", None],
        ["batch", "", None],
        ["hyperpod", "", "ml"],
    ]
    queues = [shown[name] for name in ("normal", "gpu", "genomics", "main")]
    assert queues == [[["cpu"], "ml"], [["gpu/a10"], None], [["spot"], "bio"], [["workers"], None]]
    assert (shown["cpu"], shown["gpu/a10"]) == ([["c7i.xlarge"], 1, [2]], [["g5.xlarge"], 1, [0]])
    assert len(shown["workers"][2]) == 2


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return 1 / 0", "bad.py:5: ZeroDivisionError: division by zero"),
        ("sys.exit(0)", "SystemExit"),
        ("os._exit(0)", "it ended its process"),
        ("while True: pass", "it ran for over 1 seconds"),
        ("yield 'too big'", "must yield a Problem, not str"),
        ("return False", "'bool' object is not iterable"),
        ("yield Problem('large', 'too big')", "first argument is the cluster"),
        ("while True: yield Problem(cluster, 'again')", "more than 100,000 problems|ran for over"),
        ("cluster.groups[0].maximum = 0", "cannot set `maximum`"),
        ("cluster.tags['Owner'] = 'me'", "TypeError"),
        ("cluster.nodez", "no attribute 'nodez'"),
        ("open(__file__, 'w')", "cannot change a file"),
        ("os.remove(__file__)", "cannot change a file"),
        ("os.system('true')", "cannot start or stop a process"),
        ("input()", "EOFError"),
        pytest.param(
            "bytearray(2**30)", "MemoryError", marks=pytest.mark.skipif(sys.platform != "linux", reason="Linux")
        ),
    ],
)
def test_a_rule_that_fails_is_a_finding_and_stops_no_other(group, rules, as_json, monkeypatch, body, cause):
    monkeypatch.setattr(runner, "RULE_SECONDS", 1 if body.startswith("while") else 60)
    folder = rules(bad=failing(body), limits=BIG)

    result = as_json("scan", "--rules", folder)

    assert {("site.big", "large"), ("site.error", "research")} <= set(own(result))
    assert "site.bad" in error_of(result)
    assert any(each in error_of(result) for each in cause.split("|"))
    assert result.code == 3
    assert Path(folder, "bad.py").read_text().endswith(f"{body}\n")


def test_a_rule_has_no_credentials_and_no_network(group, rules, as_json):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        calling = failing(f"import socket; socket.create_connection({server.getsockname()})")
        asking = """
            import boto3

            @rule("keys")
            def keys(cluster):
                yield Problem(cluster, f"It has {boto3.Session().get_credentials()}")
        """
        result = as_json("scan", "--rules", rules(bad=calling, keys=asking), "--rule", "site.*")

        with pytest.raises(BlockingIOError):
            server.accept()
    assert "cannot use the network" in error_of(result)
    assert "It has None." in [each["summary"] for each in result.findings]


def test_a_rule_that_gives_no_answer_three_times_is_rested(site, rules, as_json):
    for number in range(5):
        site.pcs(f"cluster{number}")

    found = as_json("scan", "--rules", rules(bad=failing("os._exit(1)")), "--rule", "site.bad").findings

    assert sorted("was not run" in each["summary"] for each in found) == [False] * 3 + [True] * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def oops(:\n", "bad.py:2: SyntaxError"),
        ("import no_such_library\n", "No module named 'no_such_library'"),
        ("@rule\ndef oops(cluster): pass\n", "a rule needs a name"),
        ("@rule('Too Big')\ndef oops(cluster): pass\n", "cannot name a rule"),
        ("@rule('oops', severity='high')\ndef oops(cluster): pass\n", "severity must be one of"),
        ("@rule('big')\ndef oops(cluster): pass\n", "a name that another rule has"),
        ("for most in (1, 2): rule('size')(lambda cluster: None)\n", "a name that another rule has"),
        ("import os; os._exit(0)\n", "it ended its process"),
    ],
)
def test_a_file_that_does_not_load_stops_no_other_in_a_scan_and_fails_validation(
    group, rules, as_json, cli, text, cause
):
    folder = rules(all_limits=BIG, bad=text)

    result = as_json("scan", "--rules", folder, "--rule", "site.big", policy="version: 1")
    validated = cli("validate", "--rules", folder)

    assert own(result) == [("site.big", "large"), ("site.error", "research")]
    assert cause in error_of(result)
    assert (validated.exit_code, cause in validated.stderr) == (2, True)


def test_a_file_that_hangs_as_it_loads_is_named_and_stops_no_other(group, rules, as_json, monkeypatch):
    monkeypatch.setattr(runner, "LOAD_SECONDS", 4)

    result = as_json("scan", "--rules", rules(hanging="import time; time.sleep(60)", limits=BIG))

    assert own(result) == [("site.big", "large"), ("site.error", "research")]
    assert "hanging.py could not be loaded: it ran for over 4 seconds" in error_of(result)


def test_a_rule_in_a_subfolder_counts_if_it_is_imported_and_is_otherwise_refused(rules, cli):
    folder = rules(limits=BIG)
    Path(folder, "team").mkdir()
    Path(folder, "team/more.py").write_text("from hpc_warden.site import rule\n@rule('more')\ndef more(cluster): pass")

    refused = cli("validate", "--rules", folder, policy="version: 1")

    assert (refused.exit_code, "more.py: it is in a subfolder" in refused.stderr) == (2, True)
    assert "2 site rules" in cli("validate", "--rules", rules(teams="import team.more")).stdout


def test_a_cluster_is_not_blamed_for_a_rule_that_fails_and_the_terminal_names_the_rule(site, rules, as_json, cli):
    site.pcs("research")
    folder = rules(bad=failing("raise KeyError('Team')"))

    assert as_json("scan", "--rules", folder).clusters[0]["standing"] == "unread"
    assert "The rule site.bad failed: bad.py:5: KeyError: 'Team'" in cli("scan", "--rules", folder).stdout


def test_rules_may_print_share_modules_read_data_and_lie_beside_their_tests(group, rules, as_json):
    limits = """
        import queue
        from pathlib import Path
        from _names import NAME

        @rule(NAME)
        def big(cluster):
            print("looking at", cluster)
            most = int(Path("most.txt").read_text())
            return [Problem(group, "Too big") for group in cluster.groups if group.maximum > most]
    """
    folder = rules(queue=limits, _names="NAME = 'big'", test_queue="import no_such_library", conftest="1 / 0")
    Path(folder, "most.txt").write_text("8\n")
    Path(folder, "self").symlink_to("."), Path(folder, "venv").mkdir(), Path(folder, "venv/pyvenv.cfg").touch()
    Path(folder, "venv/big.so").write_bytes(bytes(11 * 2**20))
    Path(folder, "._queue.py").write_bytes(b"\0\5\x16\7")

    assert own(as_json("scan", "--rules", folder)) == [("site.big", "large")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_that_was_saved_on_windows_loads(group, rules, as_json, encoding):
    file = Path(rules(limits=BIG), "limits.py")
    file.write_text(file.read_text(), encoding=encoding, newline="\r\n")

    assert own(as_json("scan", "--rules", str(file.parent))) == [("site.big", "large")]


def test_what_a_rule_says_is_one_line_with_no_secret(group, rules, as_json):
    body = r"raise ValueError('see\x1b[2J\nhttps://me:hunter22@repo.example/x')"

    summary = error_of(as_json("scan", "--rules", rules(bad=failing(body))))

    assert summary.isprintable()
    assert "hunter22" not in summary


def test_a_folder_without_rules_and_a_rule_that_is_not_there_are_refused(group, rules, cli):
    empty = cli("scan", "--rules", rules())
    folder = rules(limits=BIG)
    unnamed, misspelt = cli("scan", "--rule", "site.*"), cli("scan", "--rules", folder, "--rule", "site.bigg")

    assert [each.exit_code for each in (empty, unnamed, misspelt)] == [2, 2, 2]
    assert "has no rule" in empty.stderr
    assert "no site rules are loaded" in unnamed.stderr
    assert "did you mean 'site.big'" in misspelt.stderr


def test_the_policy_may_exempt_one_and_its_name_is_checked_when_the_rules_are_at_hand(group, rules, as_json, cli):
    folder, exempting = rules(limits=BIG), "exemptions: [{{rules: [{}], reason: Agreed}}]".format

    result = as_json("scan", "--rules", folder, policy=exempting("site.big"))

    assert (own(result), [each["rule"] for each in result.exempt]) == ([], ["site.big"])
    assert cli("validate", policy=exempting("site.bigg")).exit_code == 0
    assert "matches none of your own rules" in cli("validate", "--rules", folder).stderr


def test_the_stack_routes_an_urgent_one_and_tells_of_its_recovery(group, site, rules, operated, ask):
    routes = "notifications: {routes: [{match: {rule: site.big}, to: [ml@example.com]}]}"
    group.record["scalingConfiguration"]["maxInstanceCount"] = 8
    stack = operated(routes, rules=rules(limits=BIG))
    stack.run(2), site.confirm_email("ml@example.com")

    for maximum in (9, 8):
        group.record["scalingConfiguration"]["maxInstanceCount"] = maximum
        group.set_status("ACTIVE")
        stack.run(2)

    gists = [message.gist for message in stack.inbox("ml@example.com")]
    assert gists == ["WARNING: research/large: site.big", "RECOVERED: research/large: site.big"]
    assert [each["rule"] for each in ask("status", "--rule", "site.*").ended] == ["site.big"]
    assert stack.estate_writes == []


@pytest.mark.parametrize("operation", ["ListComputeNodeGroups", "GetCluster"])
def test_a_finding_stays_open_while_what_its_rule_asks_for_is_unread(aws, group, rules, deploy, operation):
    swallowing = """
        @rule("big")
        def big(cluster):
            try:
                return [Problem(cluster, "Too big") for group in cluster.groups if group.maximum > 8]
            except:
                return []
    """
    stack = deploy(rules=rules(limits=swallowing))
    stack.run()
    aws.fail("pcs", operation, "AccessDeniedException")

    stack.run(2)

    assert endings(stack) == {"site.big": None}


def test_a_finding_stays_while_its_rule_fails_and_is_unchecked_once_the_rule_is_gone(group, rules, deploy):
    stack = deploy(rules=rules(limits=BIG))
    stack.run()
    stack.redeploy("", rules=rules(limits=BIG.replace("> 8", "> 1 / 0")))
    stack.run()
    while_failing = endings(stack)

    stack.redeploy("")
    stack.run()

    assert while_failing == {"site.big": None, "site.error": None}
    assert endings(stack) == {"site.big": "unchecked", "site.error": "unchecked"}


def test_nodes_are_reported_under_their_group_and_do_not_recover_by_ending(group, rules, deploy):
    old = """
        @rule("old")
        def old(cluster):
            return [Problem(node, f"{node} is old") for node in cluster.nodes if node.age.days]
    """
    nodes, _ = group.launch(5, age=2 * 86400), group.launch(1)
    stack = deploy(rules=rules(old=old))
    stack.run()
    (found,) = stack.findings("site.")

    for node in nodes:
        node.terminate()
    stack.run()

    assert (found.resource, set(found.details.nodes)) == ("large", {node.id for node in nodes})
    assert found.summary.endswith("And 2 more.")
    assert endings(stack) == {"site.old": "deleted"}


def test_a_rule_that_fails_holds_no_change(drifted, rules, deploy):
    stack = deploy(drifted.policy, rules=rules(bad=failing("os._exit(1)")))

    stack.run(2)

    assert (drifted.queue.groups, endings(stack)) == (["new"], {"site.error": None})
