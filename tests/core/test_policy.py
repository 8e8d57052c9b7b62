import subprocess
import sys
from datetime import date, datetime
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpc_warden import policy_file, releases
from hpc_warden.policy import Policy, TagPolicy, VersionPolicy
from tests.conftest import policy

ROOT = Path(__file__).parents[2]
CLEAN = """\
version: 1
accounts: [012345678901]
tags:
  CostCenter: {allowed: [00123, no, 1.10], default: 00123}
  Équipe:
clusters:
  - match: {platform: pcs, name: research}
    queues:
      batch: [c6i, c7i]
    override_stacks: true
versions:
  slurm: {minimum: 25.10}
  end_of_life: {slurm: {26.11: 2028-05-31}}
window: {days: [sat], start: 02:00, hours: 4, timezone: Europe/Berlin}
"""


def test_a_value_means_what_was_typed():
    loaded = policy(CLEAN)

    assert loaded.accounts == ("012345678901",)
    assert loaded.tags == {
        "CostCenter": TagPolicy(allowed=("00123", "no", "1.10"), default="00123"),
        "Équipe": TagPolicy(),
    }
    assert loaded.versions.slurm.minimum == "25.10"
    assert loaded.versions.end_of_life == {"slurm": {"26.11": date(2028, 5, 31)}}
    assert loaded.versions.parallelcluster.minimum == "3.16.1"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "   # a comment\n").encode(),
        f"---\n{CLEAN}...\n".encode(),
        CLEAN.rstrip().encode(),
        CLEAN.replace("É", "E\u0301").encode(),
        CLEAN.replace("00123", "'00123'").replace("25.10", '"25.10"').replace("2028-05-31", '"2028-05-31"').encode(),
        CLEAN.replace("pcs", "PCS").replace("[sat]", "Saturday").replace("true", "Yes").encode(),
        CLEAN.replace("02:00", "2:00").replace("Europe/Berlin", "europe/berlin").encode(),
        CLEAN.replace(
            "{platform: pcs, name: research}", "{<<: &base {platform: pcs, name: x}, name: research}"
        ).encode(),
        CLEAN.replace("[00123,", "[&code 00123,").replace("default: 00123", "default: *code").encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved):
    assert policy_file.parse(saved) == policy(CLEAN)


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "tags:\nclusters:\nversions:\n"])
def test_an_empty_policy_is_the_defaults(text):
    assert policy(text) == Policy()


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("version: 1\nTags:\n  Owner:", 2, "unknown key 'Tags' in the policy; did you mean 'tags'?"),
        ("tags:\n  Owner: {overwrit: true}", 2, "did you mean 'overwrite'?"),
        ("tags:\n  Owner:\n  Owner:", 3, "repeated in tags (first on line 2)"),
        ("version: 2", 1, "must be 1"),
        ("tags: [Owner]", 1, "needs `key: value` entries"),
        ("tags:\n\tOwner:", 2, "indented with a tab"),
        ("version:\u00a01\ntags:", 1, "no-break space"),
        ("```yaml\nversion: 1", 1, "Markdown fence"),
        ("tags:\n  aws:team:", 2, "belongs to AWS"),
        ("tags:\n  AWSPCSManaged:", 2, "belongs to AWS"),
        ("tags:\n  Cost,Center:", 2, "must be 1 to 127 letters"),
        ("tags:\n  A: {pattern: '[0-9'}", 2, "not a regular expression"),
        ("tags:\n  A:\n    pattern: [0-9]", 3, "put text that has [ ]"),
        ("tags:\n  A:\n    allowed: [x]\n    default: y", 4, "the default 'y' is not one of x"),
        ("tags:\n  A: {required: maybe}", 2, "true or false"),
        ("tags:\n" + "".join(f"  K{n}:\n" for n in range(50)), 2, "holds 50 tags"),
        ("regions: [us-east]", 1, "not a region"),
        ("regions: us-east-1, eu-west-1", 1, "not a region"),
        ("accounts: [12345678901]", 1, "12-digit account id"),
        ("clusters:\n  - match: {platform: pcluster}", 2, "did you mean 'parallelcluster'?"),
        ("clusters:\n  - match:\n      name:\n    override_stacks: true", 3, "would match every cluster"),
        ("clusters:\n  - queues:\n      gpu: []", 3, "never emptied"),
        ("clusters:\n  - queues:\n      gpu:", 3, "never emptied"),
        ("clusters:\n  - queues:\n      gpu: a, b", 3, "write several as a list"),
        ("clusters:\n  - queues:\n      gpu: [*-gpu]", 3, "put a glob in quotes"),
        ("clusters:\n  - queues:\n      gpu: [aaa, aaa]", 3, "names a group twice"),
        ("clusters:\n  - match: {platform: pcs}\n    queues:\n      my_queue: [c6i]", 4, "3 to 25 letters"),
        ("clusters:\n  - match: {platform: batch}\n    queues:\n      q: [a, b, c, d]", 4, "Batch allows 3"),
        ("clusters:\n  - images: {gpu: ami-123}", 2, "not an AMI id"),
        ("versions:\n  parallelcluster: {minimum: 3.16.1, exact: 3.16.1}", 2, "not both"),
        ("versions:\n  parallelcluster: {minimum: latest}", 2, "not a version"),
        ("versions:\n  slurm: {minimum: 25.5}", 2, "like 25.05"),
        ("versions:\n  banned_instance_families: [m4.large]", 2, "no size"),
        ("versions:\n  stop_idle_fleets_after: 01/03/2027", 2, "like 2027-03-31"),
        ("window: {timezone: Berlin}", 1, "not a time zone"),
        ("window: {start: 25:00}", 1, "not a time of day"),
        ("limits: {changes_per_hour: -1}", 1, "whole number"),
        ("exemptions:\n  - {match: {name: a}}", 2, "needs a 'reason'"),
        ("exemptions:\n  - {reason: r, rules: [version.*]}", 2, "matches no rule"),
        ("exemptions:\n  - reason: r\n    rules:\n    # - versions.*", 3, "would exempt more"),
        ("tags:\n  A:\n    allowed: prod, dev", 3, "write several as a list"),
        ("tags:\n  A: {allowed: []}", 2, "allowed is empty"),
        ("tags:\n  Environment: prod", 2, "with keys from: required, pattern"),
        ("versions:\n  slurm:minimum", 2, "a space after each colon"),
        ("clusters:\n  -\n  - queues: {gpu: a}", 2, "an entry with no value"),
        ("clusters:\n  - match: {platform: pcs}\n  - match: {platform: pcs, name: a}", 3, "entry 1 matches its"),
        ("clusters:\n  - match: {name: 'r*'}\n  - match: {name: research}", 3, "never applies"),
        ("clusters:\n  - match: {platform: batch, name: genomics}", 2, "one cluster, named batch"),
        ("clusters:\n  - match: {platform: pcs}\n    queues: {gpu: ['gpu_*']}", 3, "cannot exist as written"),
        ("version: 1\n---\nversion: 1", 2, "not valid YAML"),
    ],
)
def test_a_bad_policy_names_the_file_the_line_and_the_cause(cli, text, line, cause):
    result = cli("validate", policy=text)

    assert result.exit_code == 2
    assert f"policy.yaml:{line}: " in result.stderr
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"#" * (1024**2 + 1), "limit of 1 MiB"),
        (b"a: " + b"[" * 100_000, "deep|depth"),
        (
            b"a0: &a0 [x, x]\n" + b"".join(b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(60)),
            "aliases",
        ),
        (b"a: &a [*a]", "no finished anchor"),
        ("version: 1\ntags:\n  Équipe:\n".encode("cp1252"), ":3: not readable as text"),
    ],
    ids=["large", "deep", "alias bomb", "cycle", "cp1252"],
)
def test_input_past_a_limit_is_refused(data, cause):
    with pytest.raises(policy_file.PolicyError, match=cause):
        policy_file.parse(data)


@given(st.integers(0, len(CLEAN)), st.integers(0, 12), st.text(" \n\t:-,[]{}&*!?|>#'\"%@`x0", max_size=5))
def test_a_typing_slip_never_crashes_the_loader(start, length, typed):
    try:
        loaded = policy(CLEAN[:start] + typed + CLEAN[start + length :])
    except policy_file.PolicyError as error:
        assert str(error).startswith("policy.yaml:")
    else:
        assert msgspec.json.decode(msgspec.json.encode(loaded), type=Policy) == loaded


def test_the_shipped_policy_compiles_to_what_the_layer_reads(tmp_path):
    command = [sys.executable, "-m", "hpc_warden.shipping", tmp_path, ROOT / "policy.yaml"]
    subprocess.run(command, check=True)

    compiled = msgspec.json.decode((tmp_path / "policy.json").read_bytes(), type=Policy)
    assert compiled == policy_file.load(ROOT / "policy.yaml")
    assert compiled.tags["Owner"].required


@pytest.mark.parametrize(
    ("moment", "is_open"),
    [
        ("2027-01-09T21:59Z", False),
        ("2027-01-09T22:00Z", True),
        ("2027-01-10T01:59Z", True),
        ("2027-01-10T02:00Z", False),
        ("2027-01-08T22:30Z", False),
        ("2027-07-10T21:00Z", True),
    ],
)
def test_the_window_follows_its_time_zone_past_midnight(moment, is_open):
    window = policy("window: {days: [sat], start: '23:00', hours: 4, timezone: Europe/Berlin}").window

    assert window.is_open(datetime.fromisoformat(moment).timestamp()) is is_open


numbers = st.tuples(*[st.integers(0, 30)] * 3)


@given(numbers, numbers)
def test_versions_compare_by_number_and_not_as_text(running, minimum):
    text, wanted = ".".join(map(str, running)), ".".join(map(str, minimum))

    assert releases.satisfies(releases.parse(text), VersionPolicy(minimum=wanted)) is (running >= minimum)
    assert releases.satisfies(releases.parse(text), VersionPolicy(exact=wanted)) is (running == minimum)
    assert releases.satisfies(releases.parse(f"{text}b1"), VersionPolicy(minimum=wanted)) is (running > minimum)


@pytest.mark.parametrize(
    ("window", "moment", "is_open"),
    [
        ("days: sun", "2027-03-28 23:30+02:00", True),
        ("days: sun", "2027-03-29 00:30+02:00", False),
        ("days: sun", "2027-10-31 23:30+01:00", True),
        ("hours: 24", "2027-10-31 23:30+01:00", True),
        ("start: '01:00', hours: 3", "2027-03-28 04:30+02:00", False),
        ("start: '01:00', hours: 3", "2027-10-31 03:30+01:00", True),
    ],
)
def test_a_window_goes_by_the_local_clock_on_the_days_that_it_changes(window, moment, is_open):
    found = policy(f"window: {{{window}, timezone: Europe/Berlin}}").window

    assert found.is_open(datetime.fromisoformat(moment).timestamp()) == is_open
