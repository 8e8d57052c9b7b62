"""The demo's narrator. Whatever it shows is read from the running stack."""

from collections.abc import Iterable
from dataclasses import dataclass

from rich.console import Console

from hpc_warden.model.changes import Change, Duty
from hpc_warden.model.findings import Finding
from hpc_warden.platforms.registry import action_of
from hpc_warden_cli import tables
from hpc_warden_cli.demo.estate import Estate
from hpc_warden_cli.tables.names import path
from hpc_warden_standin import Stack
from hpc_warden_standin.stack import Message


@dataclass(frozen=True)
class Story:
    console: Console
    stack: Stack
    estate: Estate
    policy: bytes

    def enforce(self, *duties: Duty) -> None:
        self.stack.redeploy(self.policy, duties)

    def made(self, duty: Duty) -> list[Change]:
        """Oldest first."""
        entries = sorted(self.stack.store.history(), key=lambda entry: entry.at)
        return [entry.change for entry in entries if entry.change.duty == duty]

    def chapter(self, title: str) -> None:
        self.console.line()
        tables.heading(self.console, title)
        self.console.print("=" * min(len(title), self.console.width))

    def say(self, text: str) -> None:
        self.console.line()
        tables.paragraph(self.console, text)

    def findings(self, findings: Iterable[Finding]) -> None:
        self._rows([(finding.severity, f"{finding.cluster}: {finding.summary}") for finding in findings])

    def changes(self, changes: Iterable[Change]) -> None:
        self._rows([(change.state, f"{path(change)}: {action_of(change).description}") for change in changes])

    def _rows(self, rows: list[tuple[str, str]]) -> None:
        """There may be none under a policy of the user's own."""
        for badge, title in rows or [("none", "under this policy")]:
            tables.row(self.console, badge, title)

    def subjects(self, messages: Iterable[Message]) -> None:
        for message in messages:
            tables.row(self.console, "email", message.subject.removeprefix("[hpc-warden] "))

    def email(self, message: Message) -> None:
        """Without the lines of facts that end it."""
        self.subjects([message])
        for paragraph in message.body.rpartition("\n\n")[0].splitlines():
            tables.detail(self.console, paragraph, "dim")
