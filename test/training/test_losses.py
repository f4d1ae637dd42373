"""Each loss against a value worked out with `math` alone, from the paper's definitions."""

from math import exp, log, nan

import numpy as np
import pytest
import torch

from sparse4d_ros.network.encoder import DenseDepth
from sparse4d_ros.training.losses import depth_loss, instance_losses
from sparse4d_ros.training.matching import assign, matching_costs
from sparse4d_ros.training.recipe import Losses
from sparse4d_ros.training.targets import BACKGROUND, IGNORED, Targets, depth_maps

CLASSES = ("car", "barrier", "traffic_cone")
TRUTH = [10, 20, -1, 1.5, 0.7, 0.4, 0, 1, 3, 0, 0]
ERRORS = [0.3, -0.4, 0, 0.1, 0, -0.2, 0.6, -0.2, 1, -0.5, 9]
GUESS = np.add(TRUTH, ERRORS).tolist()


def logit(probability):
    return log(probability / (1 - probability))


def losses(guess=GUESS, truth=TRUTH, label=0, probability=0.8, layers=1, settings=None):
    """A matched instance, one of background and one ignored, all as sure of the class."""
    logits = torch.full((layers, 1, 3, 3), -50.0)
    logits[..., label] = logit(probability)
    found = instance_losses(
        torch.tensor(guess).float().expand(layers, 1, 3, 11),
        logits,
        torch.tensor([logit(0.7), logit(0.9)]).expand(layers, 1, 3, 2),
        torch.tensor([0, BACKGROUND, IGNORED]).expand(layers, 1, 3),
        Targets(torch.tensor([[truth]]).float(), torch.tensor([[label]]), torch.tensor([[7]])),
        CLASSES,
        settings or Losses(),
    )
    return {name: loss.item() for name, loss in found.items()}


POSITION_AND_SIZE, YAW, VELOCITY = 2 * (0.3 + 0.4) + 0.1 + 0.2, 0.6 + 0.2, 1 + 0.5
EXPECTED = {
    "class": 2 * (-0.25 * 0.2**2 * log(0.8) - 0.75 * 0.8**2 * log(0.2)),
    "box": 0.25 * (POSITION_AND_SIZE + YAW + VELOCITY),
    "centerness": -exp(-0.5) * log(0.7) - (1 - exp(-0.5)) * log(0.3),
    "yawness": -(0.1**2) * log(0.9),
}


@pytest.mark.parametrize("layers", [1, 6])
def test_every_layer_adds_its_own_losses(layers):
    expected = {name: layers * value for name, value in EXPECTED.items()}
    assert losses(layers=layers) == pytest.approx(expected, rel=1e-4)


def test_an_unknown_velocity_and_a_cones_yaw_carry_no_loss():
    unknown = losses(truth=[*TRUTH[:8], nan, nan, nan])
    assert unknown["box"] == pytest.approx(0.25 * (POSITION_AND_SIZE + YAW), rel=1e-4)
    assert losses(label=2)["box"] == pytest.approx(0.25 * (POSITION_AND_SIZE + VELOCITY), rel=1e-4)


def test_a_barrier_may_face_either_way_and_a_car_may_not():
    turned = [*GUESS[:6], -0.6, -0.8, *GUESS[8:]]
    assert losses(turned, label=1) == pytest.approx(EXPECTED, rel=1e-4)
    car = losses(turned)
    assert car["box"] == pytest.approx(0.25 * (POSITION_AND_SIZE + 0.6 + 1.8 + VELOCITY), rel=1e-4)
    assert car["yawness"] == pytest.approx(-(0.9**2) * log(0.1), rel=1e-4)


def test_a_match_that_is_not_yet_recognised_has_only_a_class_loss():
    found = losses(probability=0.04)
    assert found.pop("class") == pytest.approx(
        2 * (-0.25 * 0.96**2 * log(0.04) - 0.75 * 0.04**2 * log(0.96)), rel=1e-4
    )
    assert set(found.values()) == {0}


def test_a_recipe_can_weigh_yaw_and_moving_objects_more():
    found = losses(settings=Losses(yaw_weight=3, velocity_weight=2, moving_factor=3))
    assert found["box"] == pytest.approx(
        0.25 * (POSITION_AND_SIZE + 3 * YAW + 6 * VELOCITY), rel=1e-4
    )


def test_matching_minimises_the_total_cost_and_skips_padding():
    truths, guesses = torch.zeros(1, 3, 11), torch.zeros(1, 1, 3, 11)
    truths[0, :, 0], guesses[0, 0, :, 0] = torch.tensor([0, 3, 50]), torch.tensor([50, 2, 5])
    guesses[..., 3], guesses[..., 6:] = 0.2, 7
    targets = Targets(truths, torch.tensor([[0, 0, -1]]), torch.tensor([[0, 1, 0]]))
    costs = matching_costs(guesses, torch.full((1, 1, 3, 1), logit(0.8)), targets)
    focal = -0.25 * 0.2**2 * log(0.8) + 0.75 * 0.8**2 * log(0.2)
    assert costs[0, 0, 1, 0].item() == pytest.approx(2 * focal + 0.25 * (2 * 2 + 0.5 * 0.2))
    assert assign(costs, targets).tolist() == [[[BACKGROUND, 0, 1]]]


def test_depth_is_scaled_by_focal_length_and_scored_on_the_nearest_points():
    projection = np.array([[10.0, 0, 8, 0], [0, 10, 4, 0], [0, 0, 1, 0]])
    points = np.array([[-2, 0, 10], [-4, 0, 20], [40, 0, 100], [0, 0, -5], [99, 0, 1]])
    [measured] = depth_maps(points, projection, (16, 8), [8])
    assert measured.tolist() == [[10, 60]]

    head = DenseDepth(width=1)
    head.convs[0].weight.data.fill_(1)
    head.convs[0].bias.data.zero_()
    predicted = head([torch.full((1, 1, 1, 3), log(6))], focal_px=torch.tensor([200.0]))
    loss = depth_loss(predicted, [torch.tensor([[[10.0, 60, 0]]])], Losses())
    assert loss.item() == pytest.approx(0.2 * (2 + 48) / 2)
