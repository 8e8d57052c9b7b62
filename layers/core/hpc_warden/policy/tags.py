"""The policy's keys for one tag: which values it may have, and how else its key is spelt."""

from typing import Annotated

from hpc_warden.model import Tags
from hpc_warden.model.tags import written_by_us
from hpc_warden.policy import constraints as must
from hpc_warden.policy import patterns
from hpc_warden.policy.constraints import Like
from hpc_warden.policy.keys import Key, Section


class TagPolicy(Section, frozen=True):
    """A tag that clusters carry and pass down."""

    required: Annotated[bool, Key("Whether a cluster that lacks the key is reported")] = True
    pattern: Annotated[
        str | None, Key("A regular expression that the whole value must match", must.regular_expression, text="tag")
    ] = None
    allowed: Annotated[
        tuple[str, ...],
        Key(
            "The values allowed. With neither this nor `pattern`, any value that is not blank is allowed",
            Like(r"(?s)[^,]*", "one value; write several as a list, like [a, b]", fold=False),
            if_empty="list the values, or leave it out to allow any",
            text="tag",
        ),
    ] = ()
    default: Annotated[
        str | None,
        Key(
            "The value for a cluster that lacks the key. It never replaces someone's value, even with `overwrite`",
            must.tag_value,
        ),
    ] = None
    aliases: Annotated[
        tuple[str, ...],
        Key(
            "Other spellings of the key. A value under one of them counts as this key's, and is copied to it",
            must.tag_key,
        ),
    ] = ()
    overwrite: Annotated[bool, Key("Whether the parent's value replaces one that someone else wrote")] = False

    def accepts(self, value: str) -> bool:
        if self.allowed and value not in self.allowed:
            return False
        if self.pattern is not None:
            return patterns.fullmatch(self.pattern, value)
        return bool(self.allowed or value.strip())

    def _aliases_in(self, tags: Tags) -> Tags:
        """Leaves out an alias that we wrote ourselves, under an earlier policy in which it was a key."""
        found = {alias: tags[alias] for alias in self.aliases if tags.get(alias, "").strip()}
        copied = written_by_us(tags, found) if found else ()
        return {alias: value for alias, value in found.items() if alias not in copied}

    def has_alias_in(self, tags: Tags) -> bool:
        return bool(self._aliases_in(tags))

    def spellings_in(self, tags: Tags, key: str) -> Tags:
        """The tags that give this key a value, aliases first. Beside an alias, what we wrote is only a copy."""
        found = self._aliases_in(tags)
        if key in tags and not (found and written_by_us(tags, [key])):
            found[key] = tags[key]
        return found

    @property
    def expectation(self) -> str:
        wants = [f"one of {', '.join(self.allowed)}"] if self.allowed else []
        wants += [f"a value matching {self.pattern}"] if self.pattern is not None else []
        return " and ".join(wants) or "a value that is not blank"
