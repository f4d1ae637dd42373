"""The training loop, for one process or for many under `torchrun`."""

import logging
import os
from ast import literal_eval
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from io import BytesIO
from itertools import islice
from pathlib import Path
from time import monotonic
from typing import Any
from zipfile import is_zipfile

import torch
from torch import Tensor, distributed, nn

from sparse4d_ros.checkpoints.tensor_files import write_tensors
from sparse4d_ros.errors import InputError
from sparse4d_ros.files import check_output, head_of, written_whole
from sparse4d_ros.network.encoder import DenseDepth
from sparse4d_ros.network.model import Sparse4D
from sparse4d_ros.progress import progress_bar
from sparse4d_ros.training.batches import Batch, Clips, batches
from sparse4d_ros.training.curves import is_loss_picture, is_loss_table, write_curves
from sparse4d_ros.training.losses import mean_over_processes
from sparse4d_ros.training.objective import Objective
from sparse4d_ros.training.optimizers import make_optimizers, rate_factor
from sparse4d_ros.training.recipe import Recipe
from sparse4d_ros.training.sources import Source

SAVE_EVERY_S = 60.0
CURVE_POINTS = 500
RATES = ("learning_rate", "muon_rate")  # a run that diverged resumes with lower ones

log = logging.getLogger(__name__)


def _is_resume_file(path: Path) -> bool:
    return is_zipfile(path) and b"warm_up_steps" in head_of(path)


_BESIDE_OUTPUT = {
    ".resume": _is_resume_file,
    ".losses.csv": is_loss_table,
    ".losses.png": is_loss_picture,
}


def check_training_output(output: Path) -> None:
    """Weights take hours to make, so not even earlier ones are replaced."""
    if output.suffix != ".safetensors":
        raise InputError(f"the output must end in .safetensors, which {output} does not")
    check_output(output)
    for suffix, replaces in _BESIDE_OUTPUT.items():
        check_output(output.with_suffix(suffix), replaces)


class Trainer:
    """Writes `output`, and beside it loss curves and, until it is done, a file to resume from."""

    def __init__(
        self, network: Sparse4D, source: Source, recipe: Recipe, output: Path, device: torch.device
    ) -> None:
        self.network = network.to(device).train()
        self.recipe, self.output, self.device = recipe, output, device
        strides = network.encoder.backbone.strides[: DenseDepth.LEVELS]
        self.clips = Clips(source, network.spec, recipe, strides)
        self.optimizers = make_optimizers(network, recipe.schedule)
        self.objective: nn.Module = Objective(network, recipe)
        self.rank, self.processes = 0, 1
        if distributed.is_initialized():
            self.rank, self.processes = distributed.get_rank(), distributed.get_world_size()
            self.objective = nn.parallel.DistributedDataParallel(self.objective)
        if recipe.schedule.batch % self.processes:
            raise InputError(
                f"{self.processes} processes cannot share a batch of {recipe.schedule.batch}"
            )
        self.step = 0
        self.history: list[dict[str, float]] = []
        self._settings = repr((asdict(network.spec), asdict(recipe), source.name))
        self._resume_file, *self._curves = (output.with_suffix(end) for end in _BESIDE_OUTPUT)

    def run(self, workers: int) -> None:
        self._resume()
        try:
            self._train(workers)
            if self.rank == 0:
                self._finish()
        finally:
            if self.rank == 0 and self._resume_file.exists():
                log.warning("Stopped early. The same command resumes from %s", self._resume_file)

    def _train(self, workers: int) -> None:
        steps = self.recipe.schedule.steps
        recent: list[Tensor] = []
        saved_at = monotonic()
        with progress_bar() as bar:
            task = bar.add_task("Training", total=steps, completed=self.step, visible=not self.rank)
            for batch in islice(self._batches(workers), steps - self.step):
                if batch.starts_clip:
                    if monotonic() - saved_at > SAVE_EVERY_S:
                        self._save_progress()
                        saved_at = monotonic()
                    torch.manual_seed(hash((self.recipe.seed, self.step, self.rank)))
                losses = self.learn_from(batch)
                recent.append(torch.stack(list(losses.values())).detach())
                if self.step % max(steps // CURVE_POINTS, 1) == 0 or self.step == steps:
                    total = self._record(list(losses), recent)
                    bar.update(task, description=f"Training, loss {total:.2f}")
                bar.advance(task)

    def _batches(self, workers: int) -> Iterator[Batch]:
        schedule, length = self.recipe.schedule, self.clips.length
        first, last = self.step // length, -(-schedule.steps // length)
        indices = range(first * schedule.batch + self.rank, last * schedule.batch, self.processes)
        return batches(self.clips, indices, schedule.batch // self.processes, self.device, workers)

    def seconds_per_step(self) -> float:
        """By training on two clips, of which the first warms up. That changes the weights."""
        length, stream = self.clips.length, self._batches(workers=0)
        for _ in range(2):
            started_s = monotonic()
            for batch in islice(stream, length):
                self.learn_from(batch)
        return (monotonic() - started_s) / length

    def learn_from(self, batch: Batch) -> dict[str, Tensor]:
        schedule, settings = self.recipe.schedule, self.recipe.losses
        loyal = self.step < settings.loyalty_until * schedule.steps
        losses: dict[str, Tensor] = self.objective(batch, settings.loyalty * loyal)
        self.network.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), schedule.max_gradient_norm)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak_lr"] * rate_factor(self.step, schedule)
            optimizer.step()
        self.step += 1
        return losses

    def _record(self, names: list[str], recent: list[Tensor]) -> float:
        means = mean_over_processes(torch.stack(recent).mean(0))
        recent.clear()
        self._require_finite("the loss", [means])
        total = means.sum().item()
        parts = dict(zip(names, means.tolist(), strict=True))
        self.history.append({"step": self.step, "total": total, **parts})
        return total

    def _require_finite(self, what: str, tensors: Iterable[Tensor]) -> None:
        if not all(tensor.isfinite().all() for tensor in tensors):
            raise InputError(f"{what} is not finite at step {self.step}: lower the learning rate")

    def _save_progress(self) -> None:
        """Only between clips, where there is no memory to save."""
        if self.rank or not self.history:
            return
        # The loss is checked only now and then, and is known before its step spoils the weights.
        self._require_finite("a weight", self.network.state_dict().values())
        moments = (state for optimizer in self.optimizers for state in optimizer.state.values())
        self._require_finite("a gradient", (t for state in moments for t in state.values()))
        state = {
            "settings": self._settings,
            "step": self.step,
            "history": self.history,
            "network": self.network.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
        }
        torch.save(state, saved := BytesIO())  # on a full disk, torch would not say what is wrong
        with written_whole(self._resume_file, _is_resume_file) as partial:
            partial.write_bytes(saved.getbuffer())
        write_curves(self.history, *self._curves)
        log.info("Step %d, loss %.2f", self.step, self.history[-1]["total"])

    def _resume(self) -> None:
        if not (self._resume_file.exists() and self._resume_file.stat().st_size):
            return
        state = torch.load(self._resume_file, self.device, weights_only=True)
        if not all(map(_still_holds, *map(literal_eval, (state["settings"], self._settings)))):
            raise InputError(
                f"{self._resume_file} is from a run with another model, recipe or data: "
                "repeat that run's command, choose another output, or delete the file"
            )
        self.step, self.history = state["step"], state["history"]
        self.network.load_state_dict(state["network"])
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            groups = optimizer.state_dict()["param_groups"]  # with this run's rates
            optimizer.load_state_dict(saved | {"param_groups": groups})
        log.info("Resuming at step %d", self.step)

    def _finish(self) -> None:
        tensors = {name: tensor.cpu() for name, tensor in self.network.state_dict().items()}
        if self.recipe.half_weights:
            matrices = [
                name for name, t in tensors.items() if name.endswith("weight") and t.dim() > 1
            ]
            tensors |= {name: tensors[name].half() for name in matrices}
        self._require_finite("a weight", tensors.values())
        write_tensors(self.output, tensors, self.network.spec)
        write_curves(self.history, *self._curves)
        self._resume_file.unlink(missing_ok=True)


def _still_holds(saved: Any, present: Any) -> bool:
    """A key that was not saved is one that a later release has added."""
    if isinstance(saved, dict) and isinstance(present, dict):
        return all(key in RATES or _still_holds(saved[key], present.get(key)) for key in saved)
    return bool(saved == present)


def join_processes(device: torch.device) -> torch.device:
    """Under `torchrun`, meet the other processes and take this one's GPU."""
    if "WORLD_SIZE" not in os.environ:
        return device
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    return device
