"""Opens the records that `history`, `pause` and `resume` work on: a stack's, or the local journal's."""

import getpass
import time

from msgspec import Struct

from hpc_warden.engine.compliance import report_from
from hpc_warden.model.changes import DUTIES
from hpc_warden.rules.way_back import suggested
from hpc_warden.store import Store, contents
from hpc_warden.store.layout import FINDINGS, OVERVIEWS
from hpc_warden_cli.connection import connect
from hpc_warden_cli.deployment import Deployment, find_stack
from hpc_warden_cli.journal_file import local_store
from hpc_warden_cli.narrowing import Known, known_to_stack
from hpc_warden_cli.options import Options, Stop
from hpc_warden_cli.scope import Scope
from hpc_warden_cli.screening import list_estate
from hpc_warden_cli.source import Source
from hpc_warden_cli.state import local_options, warden_for


class Unlisted(Exception):
    """There is no stack to say what is watched, and AWS could not be asked."""


class Records(Struct, frozen=True):
    options: Options
    source: Source
    store: Store
    deployment: Deployment | None = None

    def command(self, words: str) -> str:
        return self.deployment.command(words) if self.deployment else suggested(words, local_options(self.source))

    def caller(self) -> str:
        """The local journal needs no credentials."""
        if self.deployment:
            return self.deployment.access.caller
        try:
            return connect(self.options, "us-east-1").caller
        except Stop:
            return _local_user()

    def watched(self, scope: Scope) -> Known:
        if self.deployment:
            home, found = self.deployment.access.own, contents.read(self.store, FINDINGS, OVERVIEWS)
            return known_to_stack(self.store, report_from(found, self.store, home, time.time()), home.account)
        try:
            warden = warden_for(self.options, self.source, scope, DUTIES, create=False)
        except Stop as error:
            raise Unlisted(error.message) from None
        return list_estate(warden, scope)


def open_records(options: Options, source: Source, *, create: bool = False) -> Records:
    if source.local:
        return Records(options, source, local_store(source.journal, create=create))
    deployment = find_stack(options, source.stack)
    return Records(options, source, deployment.store, deployment)


def _local_user() -> str:
    try:
        return f"local user {getpass.getuser()}"
    except (OSError, KeyError):
        # A container may run under an id that has no name.
        return "an unnamed local user"
