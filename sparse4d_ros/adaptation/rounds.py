"""Adaptation in rounds: label with the best weights so far, train on that, keep what scores best.

The folder holds all the state, so the same command resumes.
"""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from sparse4d_ros.adaptation.agreement import agreement
from sparse4d_ros.adaptation.labelling import TRACKING, model_labels, trusted_results
from sparse4d_ros.checkpoints.loading import load_network
from sparse4d_ros.checkpoints.tensor_files import write_tensors
from sparse4d_ros.errors import InputError
from sparse4d_ros.files import check_output, is_empty_folder, written_whole
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.offline.to_dataroot import keyframe_scenes
from sparse4d_ros.perception.perception import Perception
from sparse4d_ros.perception.settings import PerceptionSettings
from sparse4d_ros.progress import progress_bar
from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot
from sparse4d_ros.recordings.nuscenes.writer import write_dataroot
from sparse4d_ros.recordings.opening import Recording
from sparse4d_ros.runtimes.hardware import choose_device
from sparse4d_ros.training.recipe import Recipe, load_recipe
from sparse4d_ros.training.sources import DatarootSource
from sparse4d_ros.training.starting import first_network
from sparse4d_ros.training.trainer import Trainer

ROUNDS = 3
HELD_OUT_EVERY = 4  # the second scene and each fourth after it are scored on, and not trained on
RATE_SHARE = 0.4  # of the learning rates that the model was trained with
BATCH, CLIP_FRAMES = 4, 4
RECORD = "adapt.json"

log = logging.getLogger(__name__)


class Adaptation:
    def __init__(
        self,
        recordings: Sequence[Recording],
        settings: PerceptionSettings,
        minutes: float,
        folder: Path,
    ) -> None:
        self._recordings, self._minutes, self._folder = recordings, minutes, folder
        self._start = replace(settings, tracking=TRACKING)
        self._spec = load_network(settings.model, settings.checkpoint).spec
        if self._spec.decoder.version != 3 or self._spec.decoder.future_frames:
            raise InputError("only a version 3 model without future frames can be adapted")
        asked = repr((settings.model, settings.checkpoint, minutes, [r.path for r in recordings]))
        self._record: dict[str, Any] = {"asked": asked, "scores": [], "steps": 0}
        if (folder / RECORD).is_file():
            self._record = json.loads((folder / RECORD).read_bytes())
        else:
            inputs = [path for recording in recordings for path in recording.inputs]
            check_output(folder, is_empty_folder, inputs)
        if self._record["asked"] != asked:
            raise InputError(f"{folder} holds an adaptation with other settings: name a new folder")

    def run(self) -> list[float]:
        """Returns the score of the given weights, and then that after each round."""
        scores = self._record["scores"]
        for number in range(len(scores), ROUNDS + 1):
            if number:
                self._train(number, self._best)
            scores.append(agreement(Perception(self._weights(number)), self._scenes(held_out=True)))
            if not scores[0]:
                raise InputError(
                    "there is nothing to judge by: adapting needs at least 40 s of driving, "
                    "in which the model finds things that stand still"
                )
            log.info(
                "Agreement %s: %.2f", f"after round {number}" if number else "before", scores[-1]
            )
            self._save_record()
        self._write_model(self._best)
        return list(scores)

    @property
    def _best(self) -> PerceptionSettings:
        scores = self._record["scores"]
        return self._weights(scores.index(max(scores)))

    def _weights(self, number: int) -> PerceptionSettings:
        file = self._folder / f"round-{number}" / "weights.safetensors"
        return replace(self._start, model="", checkpoint=str(file)) if number else self._start

    def _scenes(self, held_out: bool) -> Iterator[Iterator[Frame]]:
        total = sum(recording.frame_count for recording in self._recordings)
        with progress_bar() as progress:
            frames = (frame for recording in self._recordings for frame in recording)
            shown = progress.track(
                frames, total, description="Scoring" if held_out else "Labelling"
            )
            for number, scene in keyframe_scenes(shown, self._spec.input):
                if (number % HELD_OUT_EVERY == 2) == held_out:
                    yield scene

    def _label(self, teacher: PerceptionSettings, path: Path) -> None:
        perception = Perception(teacher)
        with write_dataroot(path) as writer:
            for number, scene in enumerate(self._scenes(held_out=False)):
                perception.reset()
                if results := list(trusted_results(perception, scene)):
                    description = f"Model-labelled by {self._spec.name}, with hindsight"
                    writer.add_scene(f"adapt-{number:04d}", model_labels(results), description)

    def _train(self, number: int, teacher: PerceptionSettings) -> None:
        output = Path(self._weights(number).checkpoint)
        if output.exists():
            return
        if not (labels := output.with_name("labels")).exists():
            self._label(teacher, labels)
        dataroot, device = Dataroot(labels), choose_device(teacher.device)
        source = DatarootSource(dataroot, dataroot.scene_names(None, None), self._spec)

        def trainer(steps: int) -> Trainer:
            recipe = _recipe(self._spec.name, steps, seed=number)
            trained = load_network(teacher.model, teacher.checkpoint)
            network = first_network(trained.spec, recipe.dropout, source, trained, False)
            return Trainer(network, source, recipe, output, device)

        if not self._record["steps"]:
            steps = 60 * self._minutes / ROUNDS / trainer(2 * CLIP_FRAMES).seconds_per_step()
            self._record["steps"] = max(round(steps), 1)
            self._save_record()
        trainer(self._record["steps"]).run(workers=0 if device.type == "cpu" else 8)

    def _write_model(self, best: PerceptionSettings) -> None:
        network = load_network(best.model, best.checkpoint)
        spec = replace(network.spec, weights="model.safetensors")
        if not (weights := self._folder / "model.safetensors").exists():
            write_tensors(weights, network.state_dict(), spec)
        if not (self._folder / "model.yaml").exists():
            with written_whole(self._folder / "model.yaml") as partial:
                YAML(typ="safe", pure=True).dump(asdict(spec), partial)

    def _save_record(self) -> None:
        with written_whole(self._folder / RECORD, Path.is_file) as partial:
            partial.write_text(json.dumps(self._record, indent=2) + "\n")


def _recipe(model_name: str, steps: int, seed: int) -> Recipe:
    recipe = load_recipe(None, model_name)
    schedule = replace(
        recipe.schedule,
        steps=steps,
        batch=BATCH,
        clip_frames=CLIP_FRAMES,
        learning_rate=RATE_SHARE * recipe.schedule.learning_rate,
        muon_rate=recipe.schedule.muon_rate and RATE_SHARE * recipe.schedule.muon_rate,
        warm_up_steps=10,
        decay="linear",
    )
    return replace(recipe, schedule=schedule, losses=replace(recipe.losses, loyalty=0), seed=seed)
