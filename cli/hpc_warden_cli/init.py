"""`init`: reads the estate and writes a first policy, with the schema beside it."""

import json
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from hpc_warden import policy_file
from hpc_warden.engine.survey import survey
from hpc_warden.engine.warden import Warden
from hpc_warden.model.facts import MEMBERS
from hpc_warden.model.snapshot import Snapshot
from hpc_warden.policy import Policy
from hpc_warden.report import gaps
from hpc_warden.store import Store
from hpc_warden.text import counted, listed, printable
from hpc_warden_cli import local_setup, output, schema
from hpc_warden_cli.connection import connect
from hpc_warden_cli.draft import SCHEMA_FILE, draft
from hpc_warden_cli.journal_file import FileRows
from hpc_warden_cli.options import FINE, UNREAD, Options, Stop
from hpc_warden_cli.terminal import say
from hpc_warden_cli.unread import describe
from hpc_warden_cli.walk import Walk


def run_init(options: Options, path: Path | None, force: bool, regions: Sequence[str], accounts: Sequence[str]) -> int:
    present = options.policy or Path("policy.yaml")
    destination = None if path == Path("-") else path or present
    if destination and destination.exists() and not force:
        raise Stop(f"{destination} exists; pass --force to replace it, or --output FILE (- for standard output)")
    output.check_writable(destination)
    try:
        old = local_setup.load(options).policy if present.exists() else Policy()
    except Stop as error:
        raise Stop(f"{error.message}. `init` keeps its regions and accounts, so correct it or move it away") from None
    scope = _scope(regions or ([options.region] if options.region else old.regions), accounts or old.accounts)
    access = connect(options, next(iter(scope.regions), None))
    scope = structs.replace(scope, regions=scope.regions or (access.region,))
    warden = Warden(policy=scope, access=access, store=Store(FileRows(":memory:")), duties=(), unattended=False)
    snapshots = _snapshots(warden)
    unread = [gap for snapshot in snapshots for gap in gaps(snapshot.target, snapshot.unread)]
    text = draft(scope, snapshots, unread)
    written = _parsed(text, "the new policy")
    output.write(text, destination)
    if destination and not (beside := destination.with_name(SCHEMA_FILE)).exists():
        output.write(schema.render(), beside)
    queues = counted(sum(len(entry.queues) for entry in written.clusters), "queue")
    say(f"Declared {queues} of {counted(len(written.clusters), 'cluster')} in {listed(scope.regions)}.", errors=True)
    for gap in unread:
        say(f"Could not read {describe(gap)}", errors=True)
    return UNREAD if unread else FINE


def _parsed(text: str, name: str) -> Policy:
    try:
        return policy_file.parse(text.encode(), name)
    except policy_file.PolicyError as error:
        raise Stop(printable(str(error).removeprefix(f"{name}:1: "))) from None


def _scope(regions: Sequence[str], accounts: Sequence[str]) -> Policy:
    """Through the loader, so that options are checked as the policy is."""
    typed = {"regions": regions, "accounts": accounts}
    split = {name: [part.strip() for text in texts for part in text.split(",")] for name, texts in typed.items()}
    return _parsed(json.dumps({name: list(dict.fromkeys(parts)) for name, parts in split.items()}), "options")


def _snapshots(warden: Warden) -> list[Snapshot]:
    """Snapshots, not a scan's overviews, since those keep no tags."""
    walk = Walk(lambda target: survey(warden, target, time.time()), lambda snapshot: snapshot.value(MEMBERS))
    return list(walk.run(warden).values())
