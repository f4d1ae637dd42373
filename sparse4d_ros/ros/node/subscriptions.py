"""Subscriptions that follow their publishers' type and quality of service.

No fixed choice works: a best-effort subscriber loses most large images, and a reliable one hears
nothing from a best-effort publisher.
"""

import time
from collections import deque
from collections.abc import Sequence
from typing import Any

from message_filters import SimpleFilter, Subscriber
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import SubscriptionEventCallbacks

from sparse4d_ros.ros.parameters import TopicQos


def type_name(message_type: type) -> str:
    return f"{message_type.__module__.partition('.')[0]}/msg/{message_type.__name__}"


class MatchingSubscriber(SimpleFilter):
    """A source of messages for filters. Call `follow` now and then.

    Until a publisher appears, it expects the first of `types`, sent reliably. With `latched`,
    it also asks for messages sent earlier, if its publishers keep them.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        types: Sequence[type],
        overrides: dict[str, TopicQos],
        depth: int,
        latched: bool = False,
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
        self._latched = latched
        self._offers: list[Any] = []
        self._choice: tuple[type, ReliabilityPolicy, DurabilityPolicy] | None = None
        self._subscriber: Subscriber | None = None
        self.follow()

    def follow(self) -> None:
        self._offers = self._node.get_publishers_info_by_topic(self.topic)
        usable = [offer for offer in self._offers if offer.topic_type in self._types]
        if (usable or not self._choice) and (choice := self._choose(usable)) != self._choice:
            self._choice = choice
            self._subscribe(*choice)

    @property
    def best_effort(self) -> bool:
        return self._choice is not None and self._choice[1] == ReliabilityPolicy.BEST_EFFORT

    @property
    def rate_hz(self) -> float:
        """Over the last messages, and up to now."""
        arrivals_s = self._arrivals_s
        return (len(arrivals_s) - 0.5) / (time.monotonic() - arrivals_s[0]) if arrivals_s else 0.0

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

    def _choose(self, offers: list[Any]) -> tuple[type, ReliabilityPolicy, DurabilityPolicy]:
        kind = self._types[offers[0].topic_type] if offers else next(iter(self._types.values()))
        reliable = all(map(_is_reliable, offers))
        latched = self._latched and bool(offers) and all(map(_is_latched, offers))
        reliability = self._override.reliability or ("reliable" if reliable else "best_effort")
        durability = self._override.durability or ("transient_local" if latched else "volatile")
        return kind, ReliabilityPolicy[reliability.upper()], DurabilityPolicy[durability.upper()]

    def _subscribe(
        self, kind: type, reliability: ReliabilityPolicy, durability: DurabilityPolicy
    ) -> None:
        if self._subscriber:
            self._node.destroy_subscription(self._subscriber.sub)
        qos = QoSProfile(depth=self._depth, reliability=reliability, durability=durability)
        # The default callbacks would warn of each mismatch that `follow` is about to mend.
        events = SubscriptionEventCallbacks(
            message_lost=self._count_lost if self.best_effort else None, use_default_callbacks=False
        )
        self._subscriber = Subscriber(
            self._node, kind, self._name, qos_profile=qos, event_callbacks=events
        )
        self._subscriber.registerCallback(self._pass_on)

    def _pass_on(self, message: Any) -> None:
        self._arrivals_s.append(time.monotonic())
        self.signalMessage(message)

    def _count_lost(self, status: Any) -> None:
        self.lost += status.total_count_change


def _is_reliable(offer: Any) -> bool:
    return bool(offer.qos_profile.reliability == ReliabilityPolicy.RELIABLE)


def _is_latched(offer: Any) -> bool:
    return bool(offer.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL)
