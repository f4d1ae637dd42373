"""Acceleration, yaw rate and forecasts."""

import numpy as np
import pytest
from made_up_boxes import CLASSES, box, detections_of, frame_at
from noisy_detector import forecast_errors, tracked_real_objects

from sparse4d_ros.geometry.forecasts import forecast
from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot
from sparse4d_ros.tracking.manager import TrackManager

RATES = pytest.mark.parametrize("rate_hz", [2, 12])


def tracks_after(duration_s, boxes_at, rate_hz=12):
    """In the fixed frame, seen from a vehicle that faces along its y axis."""
    manager = TrackManager(CLASSES)
    for time_s in np.arange(round(duration_s * rate_hz) + 1) / rate_hz:
        frame = frame_at(time_s, yaw=np.pi / 2)
        _, tracks = manager.update(detections_of(boxes_at(time_s), frame), frame)
    return tracks.transformed(frame.fixed_from_base)


@RATES
def test_a_turning_car_is_forecast_along_its_bend(rate_hz):
    def circling(t):
        place, velocity = 20 * np.exp(0.3j * t), 6j * np.exp(0.3j * t)
        return [box(1, place.real, place.imag, velocity.real, velocity.imag, np.angle(velocity))]

    tracks = tracks_after(4, circling, rate_hz)
    inward = -1.8 * np.exp(1.2j)
    assert tracks.yaw_rates[0] == pytest.approx(0.3, abs=0.02)
    assert tracks.accelerations[0] == pytest.approx([inward.real, inward.imag, 0], abs=0.5)
    truth = np.array(circling(7)[0][2:4])
    straight = (tracks.centers + 3 * tracks.velocities)[0, :2]
    error_m = np.linalg.norm(forecast(tracks).centers[0, -1, :2] - truth)
    assert error_m < 0.4 * np.linalg.norm(straight - truth)


@RATES
def test_a_braking_car_is_forecast_to_stop_and_not_to_reverse(rate_hz):
    tracks = tracks_after(3, lambda t: [box(1, 14 * t - 2 * t**2, 5, vx=14 - 4 * t)], rate_hz)
    assert tracks.accelerations[0] == pytest.approx([-4, 0, 0], abs=0.3)
    assert forecast(tracks).centers[0, 1:, 0] == pytest.approx([24.5] * 5, abs=0.4)


def test_a_parked_car_is_stationary_and_a_walker_is_not():
    def street(t):
        name = "truck" if round(12 * t) % 4 == 2 else "car"
        return [box(1, 20, 5, name=name), box(2, 10, t, vy=1, name="pedestrian")]

    tracks = tracks_after(3, street)
    ahead = forecast(tracks)
    assert tracks.stationary.tolist() == [True, False]
    assert ahead.centers[:, -1, :2] == pytest.approx(np.array([(20, 5), (10, 6)]), abs=0.1)
    assert (np.diff(np.linalg.det(ahead.covariances)) > 0).all()
    shares = np.array([(0.75, 0.25, 0, 0), (0, 0, 1, 0)])
    assert tracks.class_probabilities == pytest.approx(shares, abs=0.03)
    assert (tracks.sources, tracks.seen_by.tolist()) == (("cameras",), [[True], [True]])


def test_real_turns_are_forecast_a_fifth_better_than_by_constant_velocity(nuscenes):
    dataroot = Dataroot(nuscenes / "minival-tables")
    rows = np.concatenate(
        [
            forecast_errors(dataroot, scene, tracked_real_objects(dataroot, scene, 1, seed))
            for scene in dataroot.scene_names()
            for seed in (21, 22, 23)
        ]
    )
    turning, others = rows[rows["turns"]], rows[~rows["turns"]]
    assert len(turning) > 60
    assert turning["error_m"].mean() < 0.8 * turning["straight_m"].mean()
    assert others["error_m"].mean() < 1.05 * others["straight_m"].mean()
    assert rows["inside"][rows["moves"]].mean() == pytest.approx(0.95, abs=0.03)
