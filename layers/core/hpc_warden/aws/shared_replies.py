"""Replies that the clusters of one account and region share, for one run of a command that writes nothing."""

import threading
from collections import Counter
from functools import lru_cache
from typing import Any

from hpc_warden.aws.calls import Aws

# Clusters are read roughly in the order of their accounts, so the oldest places are done with.
_MOST_PLACES = 64


class _Place:
    def __init__(self, *_account_and_region: str) -> None:
        self.replies: dict[str, Any] = {}
        self.questions: Counter[str] = Counter()


class SharedReplies:
    def __init__(self) -> None:
        self._place, self._lock = lru_cache(_MOST_PLACES)(_Place), threading.Lock()

    def view(self, aws: Aws) -> Aws:
        with self._lock:
            return aws.remembering(self._place(aws.account, aws.region).replies)

    def count(self, aws: Aws, question: str) -> int:
        """Counts a question in that account and region, so that the caller can tell when one listing is cheaper."""
        with self._lock:
            questions = self._place(aws.account, aws.region).questions
            questions[question] += 1
            return questions[question]
