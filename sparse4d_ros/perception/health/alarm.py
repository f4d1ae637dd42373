"""A fault that is reported once evidence has mounted, and clears by itself."""

# The weight of one look's evidence. Looks are about half a second apart.
PLAIN, LIKELY, DOUBTFUL = 1 / 2, 1 / 3, 1 / 10


class Alarm:
    def __init__(self) -> None:
        self.reason: str | None = None
        self._level = self._weight = 0.0

    def suspect(self, reason: str, weight: float) -> None:
        self._level, self._weight = min(self._level + weight, 1), weight
        if self._level > 0.99:
            self.reason = reason

    def acquit(self) -> None:
        self._level = self._level - PLAIN if self.reason else 0
        if self._level < 0.01:
            self._level, self.reason = 0, None

    def abstain(self) -> None:
        """A look that shows nothing either way leaves a fault standing, and fades a suspicion."""
        if not self.reason:
            self._level = max(self._level - self._weight, 0)
