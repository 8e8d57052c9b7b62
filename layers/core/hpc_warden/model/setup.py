"""What findings are judged by."""

from msgspec import Struct

from hpc_warden import VERSION


class Setup(Struct, frozen=True, kw_only=True):
    version: str = VERSION
    policy: str = ""
    """A digest, which comments and layout do not change."""
    rules: str = ""
    """A digest of the site's own rules, if it has any."""
    rule_ids: tuple[str, ...] = ()

    @property
    def description(self) -> str:
        rules = f", site rules {self.rules}" if self.rules else ""
        return f"version {self.version}, policy {self.policy}{rules}"

    def public(self) -> dict[str, str | None]:
        return {"version": self.version or None, "policy": self.policy or None, "site_rules": self.rules or None}
