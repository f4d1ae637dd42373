"""Named sets of scenes: nuScenes' own, or those in a `splits.json` beside the tables."""

import json
from pathlib import Path

from sparse4d_ros.errors import InputError, missing_extra, unknown_name


def scenes_of_split(folder: Path, split: str, is_nuscenes: bool) -> list[str]:
    own = folder / "splits.json"
    try:
        splits = dict(json.loads(own.read_bytes())) if own.is_file() else {}
    except (TypeError, ValueError) as error:
        raise InputError(f"{own} must map names of splits to lists of scenes: {error}") from None
    if split not in splits and is_nuscenes:
        splits |= _official_splits(is_mini=folder.name.endswith("mini"))
    if not splits:
        raise InputError(f"{folder} has no splits: list them in splits.json, or choose by --scene")
    if split not in splits:
        raise unknown_name("split", split, [*splits, "all"])
    return list(splits[split])


def _official_splits(is_mini: bool) -> dict[str, list[str]]:
    try:
        from nuscenes.utils.splits import create_splits_scenes
    except ImportError:
        raise missing_extra("any split but --split all needs nuscenes-devkit", "eval") from None
    splits: dict[str, list[str]] = create_splits_scenes()
    if is_mini:
        splits |= {"train": splits["mini_train"], "val": splits["mini_val"]}
    return splits
