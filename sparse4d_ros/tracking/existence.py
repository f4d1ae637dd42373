"""Whether a track is a real object: each source's hits and misses, and the score that they give."""

import numpy as np

from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.geometry.results import Detections
from sparse4d_ros.tracking.box_errors import SURE
from sparse4d_ros.tracking.columns import Table
from sparse4d_ros.tracking.looks import Look
from sparse4d_ros.tracking.neighbours import Rows
from sparse4d_ros.tracking.settings import TrackSettings
from sparse4d_ros.tracking.shapes import Z

CONFIRM_FACTOR = 2.0  # times the birth probability: one box must have reached that
SCORE_MEMORY_S = 0.15
FIRST_SCORE = 0.3  # as a share of the first box's
UNSEEN_FADE_S, MISSED_FADE_S = 1.0, 0.5  # both apply where a source looked in vain
SOLID_SCORE, FAINT_COAST_SHARE = 0.6, 0.5


def birth_probabilities(boxes: Detections, settings: TrackSettings) -> Floats:
    names, own = (*boxes.classes, "unknown"), settings.birth_probability_by_class  # UNKNOWN is last
    return np.array([own.get(name, settings.birth_probability) for name in names])[boxes.labels]


def weigh(
    tracks: Table, rows: Rows, boxes: Detections, look: Look, settings: TrackSettings
) -> None:
    """Take in that the tracks in `rows` have those boxes, and that the others have none."""
    hit, scores, sureness = np.zeros(len(tracks), bool), *np.zeros((2, len(tracks)))
    hit[rows], scores[rows] = True, boxes.scores
    sureness[rows] = np.minimum(boxes.probabilities / SURE, 1)
    watched = hit | look.covers(np.column_stack([tracks["position"], tracks["shape"][:, Z]]))
    tracks["seen_by"][:, look.slot] = hit
    tracks["says"][:, look.slot] = look.source.weight * watched
    if not look.source.weight:
        return

    # A miss counts as a score of zero, so a box that flickers stays weak.
    spans_s = watched * np.minimum(look.period_s, tracks["age_s"])
    shares = np.where(tracks["score"] > 0, -np.expm1(-spans_s / SCORE_MEMORY_S), FIRST_SCORE)
    own_scores, leads_s = tracks["scores"][:, look.slot], tracks["leads_s"][:, look.slot]
    own_scores += shares * (scores - own_scores)
    leads_s[:] = np.maximum(leads_s + spans_s * np.where(hit, sureness, -1), 0)

    for clock in ("unseen_s", "absent_s"):
        tracks[clock][rows] = np.minimum(tracks[clock][rows], look.lag_s)
    best = tracks["best_probability"]
    best[rows] = np.maximum(best[rows], boxes.probabilities)
    # A detector with a memory repeats its faint fancies, so time alone must not confirm a track.
    needed = np.minimum(CONFIRM_FACTOR * birth_probabilities(boxes, settings), SURE)
    tracks["established"] |= hit & (leads_s >= settings.confirm_s)
    tracks["confirmed"][rows] |= tracks["established"][rows] & (best[rows] >= needed)
    tally(tracks)
    tracks["missed_s"] = np.where(tracks["in_sight"], 0, tracks["missed_s"] + spans_s)


def forget(tracks: Table, slots: list[int]) -> None:
    """Those sources have fallen silent."""
    tracks["seen_by"][:, slots], tracks["says"][:, slots] = False, 0.0
    tally(tracks)


def tally(tracks: Table) -> None:
    """While any source sees a track, its score is the mean over those that have it in view."""
    says = tracks["says"]
    tracks["in_sight"] = in_sight = (says * tracks["seen_by"]).any(axis=1)
    weighted = (says * tracks["scores"]).sum(axis=1)
    np.divide(weighted, says.sum(axis=1), out=tracks["score"], where=in_sight)


def scores_of(tracks: Table) -> Floats:
    fading = tracks["unseen_s"] * ~tracks["in_sight"] / UNSEEN_FADE_S
    fading += tracks["missed_s"] / MISSED_FADE_S
    return np.asarray(tracks["score"] * np.exp(-fading))


def shown(tracks: Table, settings: TrackSettings) -> Rows:
    """The rows to publish. A track that had grown faint before it vanished coasts half as long."""
    limits_s = settings.coast_s * np.clip(tracks["score"] / SOLID_SCORE, FAINT_COAST_SHARE, 1)
    coasts = tracks["confirmed"] & (tracks["unseen_s"] <= limits_s)
    return np.flatnonzero(tracks["in_sight"] | coasts)
