"""The routes' email addresses. Each is subscribed to one topic, with a filter that lets only its own mail through."""

import json
from collections.abc import Collection
from functools import cached_property

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import Rejected
from hpc_warden.aws.operations import Listing, Nothing, Operation, Pascal


class Subscription(Pascal):
    subscription_arn: str
    """Until it is confirmed, and for a while after it is cancelled, a word stands in place of the ARN."""
    protocol: str
    endpoint: str = ""

    @property
    def is_confirmed(self) -> bool:
        return self.subscription_arn.startswith("arn:")

    @property
    def is_pending(self) -> bool:
        return self.subscription_arn.lower().startswith("pending")


LIST_SUBSCRIPTIONS = Listing("sns", "ListSubscriptionsByTopic", "Subscriptions", Subscription)
_SUBSCRIBE = Operation("sns", "Subscribe", Nothing)
_UNSUBSCRIBE = Operation("sns", "Unsubscribe", Nothing)


class Unconfirmed(Rejected):
    """SNS would accept a message for this address, and drop it."""


class AddressBook:
    """For one run, since an address may be confirmed at any time."""

    def __init__(self, aws: Aws, topic: str) -> None:
        self._aws, self.topic = aws, topic

    @cached_property
    def subscriptions(self) -> dict[str, Subscription]:
        """By address. One that was cancelled and made again is listed twice."""
        listed = (each for each in self._aws.pages(LIST_SUBSCRIPTIONS, TopicArn=self.topic) if each.protocol == "email")
        return {each.endpoint.lower(): each for each in sorted(listed, key=lambda s: (s.is_confirmed, s.is_pending))}

    def require_confirmed(self, address: str) -> None:
        subscription = self.subscriptions.get(address)
        if subscription is None or not subscription.is_confirmed:
            raise Unconfirmed("it has not confirmed its subscription")

    def is_up_to_date(self, addresses: Collection[str]) -> bool:
        """Neither `invite` nor `keep_only` has anything to do."""
        confirmed = {address for address, each in self.subscriptions.items() if each.is_confirmed}
        return confirmed <= set(addresses) <= self.subscriptions.keys()

    def invite(self, address: str) -> None:
        """SNS forgets an invitation that is not taken up in a few days, and then it is sent again."""
        if address not in self.subscriptions:
            attributes = {"FilterPolicy": json.dumps({"to": [address]})}
            self._aws.call(_SUBSCRIBE, TopicArn=self.topic, Protocol="email", Endpoint=address, Attributes=attributes)

    def forget(self) -> None:
        vars(self).pop("subscriptions", None)

    def keep_only(self, addresses: Collection[str]) -> None:
        for address, subscription in self.subscriptions.items():
            if address not in addresses and subscription.is_confirmed:
                self._aws.call(_UNSUBSCRIBE, SubscriptionArn=subscription.subscription_arn)
