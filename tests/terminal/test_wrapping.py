"""Text fits the terminal, and a command can always be copied whole."""

import os
import pty
import subprocess
import sys
import termios
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from hpc_warden_cli.terminal import wrapped
from tests.terminal.screen import commands, prose, too_wide

LONG = "aws ec2 create-tags --resources i-0123456789abcdef0 --tags 'Key=Name,Value=two  spaces' --region eu-west-1"
WORDY = "tags: {Cost Center: , Owner: }"


def test_a_long_command_stands_alone_without_backticks_or_punctuation():
    lines = wrapped(f"First run (`{LONG}`), then `hpc-warden scan`.", 60, 4)

    assert lines == ["    First run", f"      {LONG}", "    then `hpc-warden scan`."]


def test_a_command_gives_up_its_indent_to_fit():
    assert wrapped(f"Run `{LONG}`.", len(LONG) + 3, 12)[1] == f"   {LONG}"


@pytest.mark.parametrize("name", ["a`b", "`ab", "ab`", "` `"])
def test_a_backtick_in_a_name_does_not_break_the_command_after_it(name):
    assert f"  {LONG}" in wrapped(f"Set the owner of {name} first. Run `{LONG}`.", 60)


def test_a_backtick_inside_a_command_does_not_end_it():
    command = f"{LONG} --name 'a`b' --output text"

    assert wrapped(f"Run `{command}`.", 60) == ["Run", f"  {command}"]


def test_wide_characters_take_two_columns_and_break_without_spaces():
    text = "所有者 " * 12 + "計算流体力学" * 12

    lines = wrapped(text, 60, 4)

    assert max(map(cell_len, lines)) == 60
    assert "".join("".join(lines).split()) == "".join(text.split())


WORDS = st.text("ab-/é界", min_size=1, max_size=10)


@given(st.lists(WORDS | st.lists(WORDS, max_size=12).map(lambda words: f"`aws s3 --x{' '.join(words)}`")), st.data())
def test_no_word_is_lost_and_no_command_broken(pieces, data):
    width, indent = data.draw(st.integers(40, 120)), data.draw(st.integers(0, 12))

    text = "\n".join(wrapped(" ".join(pieces), width, indent))

    assert prose(text.replace("`", "")) == " ".join(pieces).replace("`", "")
    assert commands(text) == [piece.strip("`") for piece in pieces if "`" in piece]
    assert too_wide(text, width) == []


@pytest.mark.parametrize(("columns", "widest"), [("60", 60), ("", 80), ("0", 80), ("wide", 80), ("1", 30)])
def test_a_file_goes_by_columns_or_else_80_and_has_no_colour(drifted, cli, monkeypatch, columns, widest):
    monkeypatch.setenv("COLUMNS", columns)
    monkeypatch.setenv("FORCE_COLOR", "1")

    cli("scan", "--output", "scan.txt", policy=drifted.policy)

    text = Path("scan.txt").read_text()
    assert (too_wide(text, widest), bool(too_wide(text, widest - 10)), "\x1b" in text) == ([], True, False)


def test_a_pipe_goes_by_the_terminal_that_its_pager_will_use(tmp_path):
    (tmp_path / "policy.yaml").write_text(WORDY)
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 40))
    command = [Path(sys.executable).with_name("hpc-warden"), "validate"]

    done = subprocess.run(command, cwd=tmp_path, env={}, stdout=subprocess.PIPE, stderr=theirs, text=True)
    os.close(ours)
    os.close(theirs)

    assert (len(done.stdout.splitlines()) > 1, too_wide(done.stdout, 40)) == (True, [])


@pytest.mark.parametrize("columns", [60, 80])
def test_every_command_fits(site, operated, drifted, cli, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    site.batch.environment("cpu", image_type="ECS_AL2", strategy="BEST_FIT", tags={"Owner": "計算流体力学" * 8})
    drifted.other.set_status("UPDATE_FAILED", "No such AMI")
    stack = operated(drifted.policy)
    stack.run(2)
    (entry,), (failure,) = stack.store.history(), stack.findings("health.failed")
    Path("policy.yaml").write_text(f"{drifted.policy}\n{WORDY}")
    Path("lab.yaml").write_text("{Image: {Os: alinux2}, HeadNode: {}, Scheduling: {SlurmQueues: []}}")
    why = "because the nightly runs are in their last and most expensive week \x1b[2J[red]"

    for words in (
        ("validate",),
        ("check", "lab.yaml"),
        ("ack", failure.id, "--for", "4h", "--note", why),
        ("undo", entry.id, "--yes", "--reason", why),
        ("pause", "--cluster", "research", "--reason", why),
        *[(name,) for name in ("scan", "plan", "status", "history", "doctor", "upgrade", "resume")],
        ("upgrade", "cpu"),
        ("apply", "--yes"),
    ):
        result = cli(*words)
        assert result.stdout.strip(), words
        wide = too_wide(result.output, columns)
        assert (wide, "\x1b" in result.output) == ([], False), words
        assert all(each.count("'") % 2 == 0 for each in commands(result.output)), words
