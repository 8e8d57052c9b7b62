"""What one value must look like, beyond its type. Mostly: what AWS would refuse.

These are imported at every cold start and used only by the loader, so nothing is compiled or imported ahead of use.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from hpc_warden.model.findings import SITE
from hpc_warden.tag_limits import PORTABLE, is_reserved

if TYPE_CHECKING:
    from hpc_warden.policy.vocabulary import Vocabulary

# Returns the value in its usual spelling, or raises a ValueError whose words follow the value.
Constraint = Callable[[Any, "Vocabulary"], Any]


class Like(Struct, frozen=True):
    pattern: str
    expectation: str
    fold: bool = True

    def __call__(self, text: str, _vocabulary: "Vocabulary") -> str:
        text = text.lower() if self.fold else text
        if not re.fullmatch(self.pattern, text):
            raise ValueError(f"is not {self.expectation}")
        return text


class Between(Struct, frozen=True):
    low: int
    high: int

    @property
    def wording(self) -> str:
        return str(self.low) if self.low == self.high else f"from {self.low} to {self.high}"

    def __call__(self, number: int, _vocabulary: "Vocabulary") -> int:
        if not self.low <= number <= self.high:
            raise ValueError(f"must be {self.wording}")
        return number


class OneOf(Struct, frozen=True):
    spellings: Callable[["Vocabulary"], Mapping[str, str]]
    """The word that each lower-case spelling stands for."""

    def words(self, vocabulary: "Vocabulary") -> list[str]:
        return list(dict.fromkeys(self.spellings(vocabulary).values()))

    def __call__(self, text: str, vocabulary: "Vocabulary") -> str:
        spellings = self.spellings(vocabulary)
        if text.lower() not in spellings:
            raise ValueError(f"is not known; {hint(text, self.words(vocabulary))}")
        return spellings[text.lower()]


def hint(text: str, choices: Iterable[str]) -> str:
    from difflib import get_close_matches

    choices = list(choices)
    close = get_close_matches(text.lower(), choices, n=1)
    return f"did you mean {close[0]!r}?" if close else f"use one of {', '.join(choices)}"


def _day_spellings(_vocabulary: "Vocabulary") -> dict[str, str]:
    """Each name, cut short (tue, tues) or in the plural."""
    names = ("mondays", "tuesdays", "wednesdays", "thursdays", "fridays", "saturdays", "sundays")
    return {name[:length]: name[:3] for name in names for length in range(3, len(name) + 1)} | {"weds": "wed"}


DAY = OneOf(_day_spellings)
PLATFORM = OneOf(lambda vocabulary: {name: name for name in vocabulary.platforms})
COUNT = Between(1, 999_999)
NAME = Like(r"[^\s,]+", "one name or glob; write several as a list, like [a, b]", fold=False)
REGION = Like(r"[a-z]{2,4}(-[a-z]+)+-[0-9]{1,2}", "a region, like us-east-1")
ACCOUNT_OR_GLOB = Like(r"[0-9]{12}|.*[*?\[].*", "a 12-digit account id or a glob")
VERSION = Like(r"[0-9]{1,4}(\.[0-9]{1,4}){1,2}((a|b|rc)[0-9]{1,4})?", "a version, like 3.16.1 or 25.11")


def is_glob(name: str) -> bool:
    return any(character in name for character in "*?[")


def matches_any(name: str, globs: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def region_or_glob(text: str, vocabulary: "Vocabulary") -> str:
    return text.lower() if is_glob(text) else REGION(text, vocabulary)


def address_or_topic(text: str, _vocabulary: "Vocabulary") -> str:
    if "://" in text:
        raise ValueError("is a URL; subscribe it to an SNS topic, and give that topic's ARN")
    if not text.lower().startswith("arn:"):
        if len(text) > 254 or not re.fullmatch(r"[A-Za-z0-9._%+'=#&-]+@([A-Za-z0-9-]+\.)+[A-Za-z0-9-]{2,}", text):
            raise ValueError("is not one email address or SNS topic ARN; write several as a list, like [a, b]")
        return text.lower()
    if text.endswith(".fifo"):
        raise ValueError("is a FIFO topic; use a standard one")
    if not re.fullmatch(rf"arn:aws[a-z-]*:sns:{REGION.pattern}:[0-9]{{12}}:[A-Za-z0-9_-]{{1,256}}", text):
        raise ValueError("is not an SNS topic, like arn:aws:sns:us-east-1:111122223333:pager")
    return text


def tag_key(key: str, _vocabulary: "Vocabulary") -> str:
    if is_reserved(key):
        raise ValueError("belongs to AWS, a platform or hpc-warden, and is never written or copied")
    if not (0 < len(key) <= 127 and PORTABLE.fullmatch(key) and key == key.strip()):
        raise ValueError("must be 1 to 127 letters, digits, inner spaces and + - = . _ : / @")
    return key


def tag_value(value: str, _vocabulary: "Vocabulary") -> str:
    if len(value) > 256 or not PORTABLE.fullmatch(value):
        raise ValueError("must be at most 256 letters, digits, spaces and + - = . _ : / @")
    return value


def regular_expression(pattern: str, _vocabulary: "Vocabulary") -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    if "\b" in pattern:
        raise ValueError("has a backspace, which is what \\b means in double quotes; use single quotes")
    if re.search("[0Aa][\u2010-\u2015\u2212][9FZfz]", pattern):
        raise ValueError("has an en dash or the like in a range; type - in its place")
    return pattern


def clock_time(text: str, vocabulary: "Vocabulary") -> str:
    return Like(r"([01]?[0-9]|2[0-3]):[0-5][0-9]", "a time of day, like 02:00")(text, vocabulary).zfill(5)


def time_zone(name: str, _vocabulary: "Vocabulary") -> str:
    from zoneinfo import available_timezones

    zone = next((zone for zone in available_timezones() if zone.lower() == name.lower()), None)
    if zone is None:
        raise ValueError("is not a time zone; use a name like Europe/Berlin or UTC")
    return zone


def rule_glob(glob: str, vocabulary: "Vocabulary") -> str:
    glob = glob.lower()
    if any(fnmatchcase(rule, glob) for rule in vocabulary.rule_ids):
        return glob
    if not glob.startswith(SITE):
        raise ValueError("matches no rule; use a name like versions.slurm or a glob like versions.*")
    if vocabulary.knows_site_rules:
        raise ValueError("matches none of your own rules; name their folder with --rules, or RULES= for make")
    return glob
