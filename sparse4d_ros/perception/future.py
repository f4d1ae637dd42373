"""Offline mode: each frame waits for the later ones that its model was trained to look at."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

from torch import Tensor

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Frame, spaced
from sparse4d_ros.network.aggregation import Cameras, Neighbour
from sparse4d_ros.network.spec import ModelSpec
from sparse4d_ros.perception.bank import motion_between
from sparse4d_ros.perception.continuity import break_between
from sparse4d_ros.runtimes.eager import VariantStep
from sparse4d_ros.views.inputs import InputMaker

SPACING_S = 0.39  # at any frame rate, later frames lie about as far apart as keyframes


def choose_future(spec: ModelSpec, asked: int | None) -> int:
    """How many later frames to use. None asks for as many as the model was trained with."""
    trained = spec.decoder.future_frames
    if asked is None:
        return trained
    if asked and not trained:
        raise InputError(
            f"model {spec.name} was not trained with future frames: leave out --future, "
            "or fine-tune it with `sparse4d train --future N`"
        )
    if trained and not asked:
        raise InputError(
            f"these {spec.name} weights need future frames, so they cannot run live: "
            f"use `sparse4d run --future {trained}` on a recording"
        )
    if not 0 <= asked <= trained:
        raise InputError(f"model {spec.name} takes 1 to {trained} future frames, not {asked}")
    return asked


def look_ahead(frames: Iterable[Frame], count: int) -> Iterator[tuple[Frame, list[Frame]]]:
    """Each frame with `count` later ones, or with fewer where its scene ends or breaks."""
    waiting: deque[Frame] = deque()
    for frame in frames:
        if waiting and break_between(waiting[-1], frame):
            yield from _release(waiting, count, needed=0)
        waiting.append(frame)
        yield from _release(waiting, count, needed=count)
    yield from _release(waiting, count, needed=0)


def _release(waiting: deque[Frame], count: int, needed: int) -> Iterator[tuple[Frame, list[Frame]]]:
    while waiting:
        _, *later = islice(spaced(waiting, SPACING_S), count + 1)
        if len(later) < needed:
            return
        yield waiting.popleft(), later


class FutureFrames:
    """Keeps the features of later frames until their own turn, so that each is encoded once."""

    def __init__(self, step: Callable[..., Sequence[Tensor]], maker: InputMaker) -> None:
        assert isinstance(step, VariantStep)
        self._step, self._maker = step, maker
        self._encoded: dict[Frame, Cameras] = {}

    def step_for(self, frame: Frame, later: Sequence[Frame]) -> Callable[..., Sequence[Tensor]]:
        """What to call for `frame` in place of the engine's step."""
        present, end_ns = self._encoded.get(frame), [frame, *later][-1].stamp_ns
        self._encoded = {
            other: cameras
            for other, cameras in self._encoded.items()
            if frame.stamp_ns < other.stamp_ns <= end_ns
        }
        neighbours = [Neighbour(self._encode(one), motion_between(frame, one)) for one in later]
        return partial(self._run, present, list(filter(_is_finite, neighbours)))

    def _encode(self, frame: Frame) -> Cameras:
        if frame not in self._encoded:
            self._encoded[frame] = self._step.encode(*self._maker.make(frame)[0])
        return self._encoded[frame]

    def _run(
        self, present: Cameras | None, later: list[Neighbour], *arguments: Tensor
    ) -> Sequence[Tensor]:
        cameras = present or self._step.encode(*arguments[:3])
        return self._step.decode(cameras, *arguments[3:], neighbours=later)


def _is_finite(neighbour: Neighbour) -> bool:
    """A frame with a broken pose is refused in its own turn, and must not spoil earlier ones."""
    parts = neighbour.cameras.projections, *neighbour.motion
    return all(part.isfinite().all() for part in parts)
