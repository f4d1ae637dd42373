"""Subscriptions that follow their publishers' type and quality of service.

No fixed choice works: a best-effort subscriber loses most large images, and a reliable one hears
nothing from a best-effort publisher.
"""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from message_filters import SimpleFilter, Subscriber
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import SubscriptionEventCallbacks

from sparse4d_ros.ros.parameters import TopicQos

LATCHED, VOLATILE = "transient_local", "volatile"


def type_name(message_type: type) -> str:
    return f"{message_type.__module__.partition('.')[0]}/msg/{message_type.__name__}"


class Choice(NamedTuple):
    kind: type
    reliability: str
    durability: str


class MatchingSubscriber(SimpleFilter):
    """A source of messages for filters. Call `follow` now and then.

    Until a publisher appears, it expects the first of `types` and of `durabilities`, sent reliably.
    If LATCHED is among them, it asks for earlier messages from those publishers that keep them.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        types: Sequence[type],
        overrides: dict[str, TopicQos],
        depth: int,
        durabilities: Sequence[str] = (VOLATILE,),
    ) -> None:
        super().__init__()
        self.topic = node.resolve_topic_name(topic)
        self.lost = 0  # sent, but dropped by the middleware
        self._arrivals_s: deque[float] = deque(maxlen=25)
        self._node = node
        self._name = topic  # remapping is applied to this one, once
        self._types = {type_name(kind): kind for kind in types}
        self._override = overrides.get(self.topic, TopicQos()).subscription
        self._depth = self._override.depth or depth
        forced = self._override.durability
        self._durabilities = [forced] if forced else durabilities
        self._offers: list[Any] = []
        self._subscribers: dict[Choice, Subscriber] = {}
        self.follow()

    def follow(self) -> None:
        self._offers = self._node.get_publishers_info_by_topic(self.topic)
        usable = [offer for offer in self._offers if offer.topic_type in self._types]
        if usable or not self._subscribers:
            wanted = self._choose(usable)
            for choice in self._subscribers.keys() - wanted:
                self._node.destroy_subscription(self._subscribers.pop(choice).sub)
            for choice in wanted - self._subscribers.keys():
                self._subscribers[choice] = self._subscribe(choice)

    def take_waiting(self) -> Iterator[Any]:
        """Messages that the executor has not come to yet. It will not pass them on."""
        for subscription in (subscriber.sub for subscriber in self._subscribers.values()):
            for _ in range(self._depth):
                with subscription.handle:
                    taken = subscription.handle.take_message(subscription.msg_type, False)
                if not taken:
                    break
                yield taken[0]

    @property
    def best_effort(self) -> bool:
        return all(choice.reliability == "best_effort" for choice in self._subscribers)

    @property
    def rate_hz(self) -> float:
        """Over the last messages, and up to now."""
        arrivals_s = self._arrivals_s
        return (len(arrivals_s) - 0.5) / (time.monotonic() - arrivals_s[0]) if arrivals_s else 0.0

    @property
    def silence_s(self) -> float:
        return time.monotonic() - self._arrivals_s[-1] if self._arrivals_s else float("inf")

    @property
    def problem(self) -> str | None:
        """Why no message can come, if the graph shows a reason."""
        if not self._offers:
            return f"nothing publishes {self.topic}"
        if not any(offer.topic_type in self._types for offer in self._offers):
            wanted = " or ".join(self._types)
            return f"{self.topic} carries {self._offers[0].topic_type}, not {wanted}"
        if not self.best_effort and not any(map(_is_reliable, self._offers)):
            return f"{self.topic} is sent best effort, but qos_overrides asks for reliable"
        return None

    def _choose(self, offers: list[Any]) -> set[Choice]:
        """Where only some publishers keep their messages, no one subscription hears them all."""
        kind = self._types[offers[0].topic_type] if offers else next(iter(self._types.values()))
        groups: dict[str, list[Any]] = {} if offers else {self._durabilities[0]: []}
        for offer in offers:
            offered = offer.qos_profile.durability.name.lower()
            durability = offered if offered in self._durabilities else self._durabilities[0]
            groups.setdefault(durability, []).append(offer)
        return {
            Choice(kind, self._override.reliability or _reliability_for(group), durability)
            for durability, group in groups.items()
        }

    def _subscribe(self, choice: Choice) -> Subscriber:
        qos = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy[choice.reliability.upper()],
            durability=DurabilityPolicy[choice.durability.upper()],
        )
        count_lost = self._count_lost if choice.reliability == "best_effort" else None
        # The default callbacks would warn of each mismatch that `follow` is about to mend.
        events = SubscriptionEventCallbacks(message_lost=count_lost, use_default_callbacks=False)
        subscriber = Subscriber(
            self._node, choice.kind, self._name, qos_profile=qos, event_callbacks=events
        )
        subscriber.registerCallback(self._pass_on)
        return subscriber

    def _pass_on(self, message: Any) -> None:
        self._arrivals_s.append(time.monotonic())
        self.signalMessage(message)

    def _count_lost(self, status: Any) -> None:
        self.lost += status.total_count_change


def _reliability_for(offers: list[Any]) -> str:
    return "reliable" if all(map(_is_reliable, offers)) else "best_effort"


def _is_reliable(offer: Any) -> bool:
    return bool(offer.qos_profile.reliability == ReliabilityPolicy.RELIABLE)
