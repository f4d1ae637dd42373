"""Running a model that was trained to look at later frames too."""

from collections.abc import Sequence

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.network.aggregation import Cameras, Neighbour
from sparse4d_ros.network.spec import ModelSpec
from sparse4d_ros.perception.bank import motion_between
from sparse4d_ros.runtimes.eager import VariantStep
from sparse4d_ros.runtimes.protocol import Runtime, StepInputs, StepOutputs
from sparse4d_ros.runtimes.torch_runtime import TorchRuntime
from sparse4d_ros.views.inputs import ViewMaker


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


class FutureFrames:
    """Keeps the features of later frames until their own turn, so that each is encoded once."""

    def __init__(self, runtime: Runtime, maker: ViewMaker) -> None:
        assert isinstance(runtime, TorchRuntime) and isinstance(runtime.step, VariantStep)
        self._step, self._maker = runtime.step, maker
        self._encoded: dict[Frame, Cameras] = {}

    def run(self, inputs: StepInputs, frame: Frame, later: Sequence[Frame]) -> StepOutputs:
        present, end_ns = self._encoded.get(frame), [frame, *later][-1].stamp_ns
        self._encoded = {
            other: cameras
            for other, cameras in self._encoded.items()
            if frame.stamp_ns < other.stamp_ns <= end_ns
        }
        neighbours = [Neighbour(self._encode(one), motion_between(frame, one)) for one in later]
        present = present or self._step.encode(*inputs.views)
        present = present._replace(working=inputs.views.working.to(present.working))
        usable = list(filter(_is_finite, neighbours))
        return StepOutputs.of(*self._step.decode(present, *inputs.tensors[3:], neighbours=usable))

    def _encode(self, frame: Frame) -> Cameras:
        if frame not in self._encoded:
            self._encoded[frame] = self._step.encode(*self._maker.of(frame))
        return self._encoded[frame]


def _is_finite(neighbour: Neighbour) -> bool:
    """A frame with a broken pose is refused in its own turn, and must not spoil earlier ones."""
    parts = neighbour.cameras.projections, *neighbour.motion
    return all(part.isfinite().all() for part in parts)
