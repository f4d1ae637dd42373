from copy import deepcopy
from dataclasses import replace
from itertools import cycle, islice

import numpy as np
import pytest
import torch

from sparse4d_ros.checkpoints.model_files import load_spec
from sparse4d_ros.network.memory import Instances
from sparse4d_ros.training import denoising, starting
from sparse4d_ros.training.augmentation import Warp
from sparse4d_ros.training.batches import Clips, batches
from sparse4d_ros.training.recipe import Noise, load_recipe
from sparse4d_ros.training.sources import WorldSource
from sparse4d_ros.training.targets import BACKGROUND, IGNORED, Targets
from sparse4d_ros.training.trainer import Trainer

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def untrained(small_model):
    spec, recipe = load_spec(small_model), load_recipe(None, "demo")
    schedule = replace(recipe.schedule, clip_frames=2, steps=400, warm_up_steps=10, muon_rate=0.01)
    recipe = replace(recipe, schedule=schedule)
    source = WorldSource(spec, recipe)
    torch.manual_seed(0)
    network = starting.first_network(spec, 0.0, source, None, imagenet=False)
    return network, source, recipe, torch.get_rng_state()


@pytest.fixture
def lesson(untrained, tmp_path):
    """A trainer of a small network, and one clip of two frames."""
    network, source, recipe, random_state = deepcopy(untrained)
    torch.set_rng_state(random_state)
    trainer = Trainer(network, source, recipe, tmp_path / "out.safetensors", CPU)
    return trainer, list(batches(trainer.clips, [0], 1, CPU, workers=0))


def decode(network, batch, memory, extra=None):
    cameras = network.encode(batch.images, batch.projections, batch.working)
    layers, _, memory = network.decode(cameras, memory, batch.motion, torch.tensor(0), extra)
    return layers[-1], memory


def test_it_overfits_two_frames(lesson):
    trainer, clip = lesson
    for batch in islice(cycle(clip), trainer.recipe.schedule.steps):
        trainer.learn_from(batch)

    memory = None
    for batch in clip:
        last, memory = decode(trainer.network, batch, memory)
        probabilities, labels = last.logits[0].sigmoid().max(-1)
        real = batch.targets.labels[0] >= 0
        best = probabilities.topk(int(real.sum())).indices
        distances = torch.cdist(batch.targets.anchors[0, real, :3], last.anchors[0, best, :3])
        assert real.sum() >= 5
        assert distances.amin(1).median() < 0.1
        assert distances.amin(1).mean() < 0.6
        assert labels[best][distances.argmin(1)].tolist() == batch.targets.labels[0, real].tolist()


@torch.no_grad()
def test_denoising_groups_leak_into_neither_the_learned_instances_nor_each_other(lesson):
    trainer, clip = lesson
    network, noise = trainer.network, trainer.recipe.denoising
    learned, group = network.spec.decoder.instances, 2 * noise.boxes
    memory = carried = None
    for batch in clip:
        arguments = batch.copies, carried, batch.targets, batch.motion, network.spec.decoder, noise
        extra, assigned = denoising.prepare(*arguments)
        features, anchors = extra.instances
        shifted = anchors + (torch.arange(anchors.shape[1]) >= group)[:, None]
        alone, _ = decode(network, batch, memory)
        other, _ = decode(
            network, batch, memory, extra._replace(instances=Instances(features, shifted))
        )
        last, memory = decode(network, batch, memory, extra)

        torch.testing.assert_close(last.anchors[:, :learned], alone.anchors, atol=1e-4, rtol=0)
        changes = (last.anchors - other.anchors)[0].abs().amax(-1)
        assert changes[: learned + group].max() < 1e-5 < changes[learned + group :].min()
        carried = denoising.carry(last, assigned, batch.targets, noise)


@torch.no_grad()
def test_a_deeper_model_starts_out_seeing_what_its_checkpoint_saw(lesson):
    trainer, (batch, _) = lesson
    small, spec = trainer.network.eval(), trainer.network.spec
    deeper = replace(
        spec,
        backbone=replace(spec.backbone, blocks=(1, 2, 3)),
        decoder=replace(spec.decoder, layers=3),
    )
    grown = starting.fine_tuned_network(deeper, small, dropout=0).eval()
    inputs = batch.images, batch.projections, batch.working
    torch.testing.assert_close(grown.encode(*inputs).levels, small.encode(*inputs).levels)
    for layer in grown.decoder.layers[1:]:
        torch.testing.assert_close(layer.state_dict(), small.decoder.layers[1].state_dict())


def test_a_taller_input_gets_the_checkpoints_rows_stretched(lesson):
    small = lesson[0].network
    rows = small.encoder.backbone.stem[1].rows.data
    rows[:] = torch.arange(8.0)[:, None]
    taller = replace(small.spec, input=replace(small.spec.input, height=64))
    stretched = starting.fine_tuned_network(taller, small, dropout=0).encoder.backbone.stem[1].rows
    assert stretched[0, :4, 0].tolist() == [0, 0.25, 0.75, 1.25]


def test_each_box_has_one_positive_among_its_near_and_far_copies():
    truth = torch.zeros(3, 11)
    truth[:, 0] = torch.tensor([0, 20, 40])
    targets = Targets(truth, torch.zeros(3), torch.arange(3))
    copies = denoising.make_copies(targets, Noise(groups=5, boxes=4), np.random.default_rng(0))
    for anchors, assigned in zip(*(part.unflatten(0, (5, 8)) for part in copies), strict=True):
        assert sorted(assigned.tolist()) == [IGNORED] * 2 + [BACKGROUND] * 3 + [0, 1, 2]
        offsets = (anchors[assigned >= 0] - truth[assigned[assigned >= 0]]).abs()
        assert offsets[:, :3].max() <= 2 and offsets[:, 3:].max() <= 0.5
        assert anchors[assigned == BACKGROUND, 1:3].abs().min() >= 2


def test_a_carried_copy_follows_its_object_or_becomes_background(lesson):
    trainer, (_, batch) = lesson
    noise, ids = trainer.recipe.denoising, batch.targets.ids[0]
    objects = torch.full((1, 2 * noise.boxes), IGNORED)
    objects[0, :3] = torch.tensor([ids[2], ids.max() + 1, BACKGROUND])
    carried = denoising.Carried(
        Instances(torch.zeros(*objects.shape, 32), torch.zeros(*objects.shape, 11)), objects
    )
    spec = trainer.network.spec.decoder
    _, assigned = denoising.prepare(batch.copies, carried, batch.targets, batch.motion, spec, noise)
    assert assigned[0, :4].tolist() == [2, BACKGROUND, BACKGROUND, IGNORED]


@pytest.mark.parametrize(
    "warp", [Warp(flip=True), Warp(roll_deg=5.4), Warp(flip=True, roll_deg=-5)]
)
def test_an_augmented_projection_still_finds_its_pixel(warp):
    rgb = np.zeros((64, 128, 3), np.uint8)
    rgb[19:22, 99:102] = 255
    rgb, projection = warp.flip_and_roll(rgb, np.eye(4)[:3])
    rows, columns = np.indices(rgb.shape[:2]) + 0.5
    centroid = [np.average(axis, weights=rgb[..., 0]) for axis in (columns, rows)]
    np.testing.assert_allclose((projection @ [100.5, 20.5, 1, 1])[:2], centroid, atol=0.05)


def test_boxes_project_to_the_same_pixels_when_the_model_frame_turns(lesson):
    trainer, _ = lesson
    turning = replace(trainer.recipe.augmentation, yaw_deg=22.5)
    pixels, centres = [], []
    for recipe in (trainer.recipe, replace(trainer.recipe, augmentation=turning)):
        clips = Clips(trainer.clips.source, trainer.network.spec, recipe, [8])
        batch = next(batches(clips, [0], 1, CPU, workers=0))
        centres.append(torch.nn.functional.pad(batch.targets.anchors[0, :3, :3], (0, 1), value=1))
        pixels.append(batch.projections[0] @ centres[-1].T)
    assert (centres[0] - centres[1]).abs().max() > 0.5
    torch.testing.assert_close(*pixels, atol=0.01, rtol=0)
