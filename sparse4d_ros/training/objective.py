"""One training step's losses, with the memory carried from the step before."""

from functools import partial

import torch
from torch import Tensor, nn

from sparse4d_ros.network.memory import Memory, pick
from sparse4d_ros.network.model import Sparse4D
from sparse4d_ros.runtimes.cpu.numba_sampling import follow_torch_threads
from sparse4d_ros.training import denoising
from sparse4d_ros.training.batches import Batch
from sparse4d_ros.training.cpu_sampling import sample_on_cpu
from sparse4d_ros.training.encoding import encode, later_frames
from sparse4d_ros.training.losses import depth_loss, instance_losses
from sparse4d_ros.training.matching import assign, matching_costs
from sparse4d_ros.training.recipe import Recipe
from sparse4d_ros.training.sampling import sample_seen
from sparse4d_ros.training.targets import BACKGROUND, Targets


class Objective(nn.Module):
    def __init__(self, network: Sparse4D, recipe: Recipe) -> None:
        super().__init__()
        self.network = network
        self.recipe = recipe
        network.decoder.sampler = partial(sample_seen, dropout=recipe.keypoint_dropout)
        if network.decoder.anchors.is_cpu and not recipe.keypoint_dropout:
            follow_torch_threads()
            network.decoder.sampler = sample_on_cpu
        self._memory: Memory | None = None
        self._objects: Tensor | None = None  # (B, M): what each remembered instance last matched
        self._carried: denoising.Carried | None = None

    def forward(self, batch: Batch, loyalty: float) -> dict[str, Tensor]:
        if batch.starts_clip:
            self._memory = self._objects = self._carried = None
        network, targets, noise = self.network, batch.targets, self.recipe.denoising
        spec = network.spec.decoder
        extra, repaired = denoising.prepare(
            batch.copies, self._carried, targets, batch.motion, spec, noise
        )
        cameras = encode(network, batch)
        later = later_frames(network, batch, cameras)
        first_id = batch.targets.ids.new_zeros(())
        layers, _, memory = network.decode(
            cameras, self._memory, batch.motion, first_id, extra, later
        )

        anchors, logits, quality = (
            torch.stack(rows) for rows in list(zip(*layers, strict=True))[1:]
        )
        own, copied = slice(spec.instances), slice(spec.instances, None)
        assigned = self._match(anchors[:, :, own], logits[:, :, own], targets, loyalty)
        self._keep(memory, assigned[-1], targets)
        self._carried = denoising.carry(layers[-1], repaired, targets, noise)

        score = partial(
            instance_losses,
            targets=targets,
            classes=network.spec.classes,
            settings=self.recipe.losses,
        )
        losses = score(anchors[:, :, own], logits[:, :, own], quality[:, :, own], assigned)
        of_copies = torch.stack([batch.copies.assigned, *[repaired] * (spec.layers - 1)])
        denoised = score(anchors[:, :, copied], logits[:, :, copied], None, of_copies)
        losses |= {f"denoising {name}": loss for name, loss in denoised.items()}
        depths = network.depth(cameras.levels, batch.focal_px.flatten())
        measured = [level.flatten(0, 1) for level in batch.depths]
        return losses | {"depth": depth_loss(depths, measured, self.recipe.losses)}

    def _match(self, anchors: Tensor, logits: Tensor, targets: Targets, loyalty: float) -> Tensor:
        costs = matching_costs(anchors, logits, targets)
        if self._objects is not None:
            same = self._objects[..., None] == targets.ids[:, None]
            costs[1:, :, : same.shape[1]] -= loyalty * same
        return assign(costs, targets)

    def _keep(self, memory: Memory, assigned: Tensor, targets: Targets) -> None:
        """Instances are numbered by slot here, so a memory's IDs say which slots it kept."""
        kept = pick(assigned, memory.ids)
        self._objects = torch.where(kept >= 0, pick(targets.ids, kept.clamp(min=0)), BACKGROUND)
        slots = torch.arange(kept.shape[1], device=kept.device).expand_as(kept)
        self._memory = memory._replace(ids=slots)
