"""How `apply` and `undo` wait for a read to confirm a change."""

from collections.abc import Iterator

# After this many reads in a row that could not see the change, a command stops waiting.
MOST_BLIND_READS = 5
LONGEST_DELAY_SECONDS = 5


def delays() -> Iterator[float]:
    """Seconds between reads."""
    delay = 0.75
    while True:
        yield delay
        delay = min(delay * 1.5, LONGEST_DELAY_SECONDS)
