import json
import re
import shlex
from pathlib import Path

import click
import pytest

from hpc_warden.engine import plan
from hpc_warden.rules.checks import Check
from hpc_warden_cli.main import main
from scripts import policy_reference, rule_reference
from tests.conftest import policy

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, pages=PAGES):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [pytest.param(text, id=page.name) for page in pages for text in pattern.findall(page.read_text())]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", main.commands)
def test_each_commands_help_has_examples_that_it_accepts(name, cli, monkeypatch):
    command, examples = main.commands[name], re.findall(r"^ +hpc-warden (.+)", cli(name, "--help").stdout, re.MULTILINE)
    monkeypatch.setattr(command, "callback", lambda **_: None)
    Path("rules").mkdir(), Path("cluster.yaml").touch(), Path("plan.json").touch()

    results = [cli(*shlex.split(example)) for example in examples if example.startswith(name)]

    assert {(result.exit_code, result.output) for result in results} == {(0, "")}


@pytest.mark.parametrize("text", blocks("python", [ROOT / "docs/own-rules.md"]))
def test_the_example_of_a_sites_rule_is_the_one_that_is_tested(text):
    assert text in [path.read_text() for path in (ROOT / "examples").rglob("*.py")]


@pytest.mark.parametrize("text", blocks("yaml"))
def test_every_policy_example_loads(text):
    assert policy(text) != policy()


def test_the_policy_reference_is_current():
    assert policy_reference.PAGE.read_text() == policy_reference.render(), "run scripts/policy_reference.py"


def test_the_rule_reference_is_current():
    assert rule_reference.PAGE.read_text() == rule_reference.render(), "run scripts/rule_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_exist(page):
    text = page.read_text()

    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", text):
        assert anchor in anchors(page.parent / file if file else page), f"{file}#{anchor}"
    for line in re.findall(r"(?:`|^|bin/)hpc-warden ([a-z]+(?: -[^`\n#|]*|(?=[`\n])))", text, re.MULTILINE):
        name, *words = shlex.split(line.rstrip("\\"))
        command = main.get_command(click.Context(main), name)
        assert command, line
        known = {"--help", *(flag for parameter in command.params for flag in parameter.opts)}
        assert {word for word in words if word.startswith("--")} <= known, line


@pytest.mark.parametrize("text", blocks("python", [ROOT / "docs/architecture.md"]))
def test_the_example_rule_works(text, site, as_json, monkeypatch):
    names = {"__name__": "example"}
    exec(text, names)
    monkeypatch.setattr(plan, "SHARED_CHECKS", [member for member in names.values() if isinstance(member, Check)])
    site.pcs("research").group("huge", maximum=2000)

    found = [(f["rule"], f["resource"]) for f in as_json("scan").findings if f["rule"] != "coverage.logs-off"]
    assert found == [("mappings.large-group", "huge")]


@pytest.mark.parametrize("text", blocks("json", [ROOT / "docs/messages.md"]))
def test_events_have_the_documented_shape(text, aws, site, deploy):
    def shape(value):
        return {key: shape(item) for key, item in value.items()} if isinstance(value, dict) else type(value)

    site.pcs("research").set_status("UPDATE_FAILED")
    deploy().run()

    (entry, *_), documented = (
        next(c.params["Entries"] for c in aws.calls if c.operation == "PutEvents"),
        json.loads(text),
    )
    assert (entry["Source"], entry["DetailType"]) == (documented["source"], documented["detail-type"])
    assert shape(json.loads(entry["Detail"])) == shape(documented["detail"])
