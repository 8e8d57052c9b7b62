"""What looks right and is not gets an error that names the cause, on its line."""

import subprocess
import sys
from pathlib import Path

import pytest

from hpc_warden import policy_file
from tests.conftest import policy

CLEAN = """\
version: 1
tags:

  # Who pays.
  CostCenter: {pattern: "[0-9]{5}"}
  Owner:
  Stage:
    allowed: [pre-prod, prod]
clusters:
  - match: {platform: pcs, name: wind-tunnel, tags: {Team: cfd}}
    queues:
      batch:
        - c6i
        - "gpu-*"
window:
  days: [sat]
"""
SLIPS = [
    (" ", "\u00a0", "a no-break space"),
    (" ", "\u3000", "an ideographic space"),
    (":", ":\u00a0", "a no-break space"),
    (":", "\u00a0:", "a no-break space"),
    ("\n", "\u00a0\n", "a no-break space"),
    ("\n", "\u200b\n", "a zero-width space"),
    ("\n", "\n\ufeff", "a byte-order mark"),
    ("r", "\u200br", "a zero-width space"),
    ("r", "r\u00ad", "a soft hyphen"),
    (":", "\uff1a", "a full-width colon"),
    (",", "\uff0c", "a full-width comma"),
    ("-", "\u2013", "an en dash"),
    ('"gpu-*"', "\u201cgpu-*\u201d", "a curly quote"),
    ('"[0-9]{5}"', "\u201c[0-9]{5}\u201d", "a curly quote"),
    ("pre-prod", "\u2018pre-prod\u2019", "a curly quote"),
    ("O", "\u041e", "a cyrillic capital letter o"),
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(("plain", "odd", "cause"), SLIPS, ids=ascii)
def test_a_look_alike_anywhere_is_named_on_its_line_or_does_no_harm(plain, odd, cause, encoding):
    wrong, named = [], 0
    for at in (at for at in range(len(CLEAN)) if CLEAN.startswith(plain, at)):
        text = CLEAN[:at] + odd + CLEAN[at + len(plain) :]
        line = CLEAN.count("\n", 0, at) + 1 + odd.startswith("\n")
        try:
            if policy_file.parse(text.encode(encoding)) != policy(CLEAN):
                wrong.append((line, "misread"))
        except policy_file.PolicyError as error:
            named += 1
            if not (str(error).startswith(f"policy.yaml:{line}: ") and cause in str(error)):
                wrong.append((line, str(error)))
    assert (wrong, named > 0) == ([], True)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("clusters:\n  - match: {platform: pcsday}", 2, "'pcsday' is not known; did you mean 'pcs'?"),
        ("window:\n  days: [monkeyday]", 2, "'monkeyday' is not known"),
        ("window:\n  days: [sunset]", 2, "'sunset' is not known"),
        ("versions:\n  end_of_life:\n    slurm: {26.11: 2028-05-31}\n    Slurm:", 4, "'Slurm' is repeated"),
        ("tags:\n  \u00c9quipe:\n  E\u0301quipe:", 3, "is repeated in tags (first on line 2)"),
        ("tags:\n  A:\n    allowed:\n      prod\n      dev", 4, "read as one value, 'prod dev'"),
        ("tags:\n  A:\n    allowed:\n      - prod\n        - dev", 4, "read as one value, 'prod - dev'"),
        ('tags:\n  A: {pattern: "\\bprod"}', 2, "use single quotes"),
        ("notifications:\n  failed_jobs:\n    at_least_by_queue:\n      a, b: 9", 4, "not one name or glob"),
        ("tags:\u00a0\n\n  # Who.\n  Owner:", 1, "a no-break space (U+00A0)"),
        ("\ufeff\ufeffversion: 1", 1, "a byte-order mark (U+FEFF)"),
        ("tags:\n  Owner:\n\ufeffwindow:", 3, "a byte-order mark (U+FEFF)"),
        ("tags:\n  A: {allowed: [R\u2013D]}", 2, "or put the text in quotes if it is meant"),
    ],
    ids=ascii,
)
def test_what_would_be_misread_is_refused(cli, text, line, cause):
    result = cli("validate", policy=text)

    assert result.exit_code == 2
    assert f"policy.yaml:{line}: " in result.stderr
    assert cause in result.stderr


def test_a_day_may_be_spelt_out_or_cut_short():
    window = policy("window: {days: [Saturday, SUN, Mondays, tues, Weds, thurs, friday]}").window

    assert window.days == ("sat", "sun", "mon", "tue", "wed", "thu", "fri")


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ('"R\u2013D"', "R\u2013D"),
        ("O\u2019Brien", "O\u2019Brien"),
        ('"a\\u00a0b"', "a\u00a0b"),
        ("山田\u3000太郎", "山田\u3000太郎"),
        ("\u0645\u06cc\u200c\u0631\u0648\u062f", "\u0645\u06cc\u200c\u0631\u0648\u062f"),
        ("Физика", "Физика"),
        ("\U0001f469\u200d\U0001f52c", "\U0001f469\u200d\U0001f52c"),
    ],
    ids=ascii,
)
def test_text_that_is_meant_stays_as_typed(typed, value):
    reason = "\u201cGrant\u201d ends \u2013 see\u00a0Ann"
    loaded = policy(f"tags:\n  A:\n    allowed: {typed}  # {reason}\nexemptions:\n  - reason: {reason}")

    assert (loaded.tags["A"].allowed, loaded.exemptions[0].reason) == ((value,), reason)


@pytest.mark.parametrize("data", [b"", b" \r\n\t\n", "\n".encode("utf-8-sig"), "\n".encode("utf-16")], ids=ascii)
@pytest.mark.parametrize("command", ["validate", "scan", "plan", "apply --yes", "init --force"])
def test_an_empty_file_is_refused_before_any_call(aws, cli, command, data):
    Path("policy.yaml").write_bytes(data)

    result = cli(*command.split())

    assert (result.exit_code, aws.calls) == (2, [])
    assert "policy.yaml: the file is empty; restore it, or delete it and run `hpc-warden init`" in result.stderr


def test_an_empty_file_does_not_build(tmp_path):
    (source := tmp_path / "policy.yaml").touch()
    command = [sys.executable, "-m", "hpc_warden.shipping", tmp_path, source]

    run = subprocess.run(command, capture_output=True, text=True)

    assert (run.returncode, "the file is empty" in run.stderr, list(tmp_path.iterdir())) == (2, True, [source])


def test_a_file_of_comments_is_valid(cli):
    assert cli("validate", policy="# Nothing yet.\n").exit_code == 0
