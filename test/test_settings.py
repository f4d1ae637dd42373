"""Settings files, and the one settings object behind Python's arguments and the command's flags."""

import subprocess
import sys
from pathlib import Path

import pytest
from typer import Typer
from typer.testing import CliRunner

from sparse4d_ros.cli.options import with_settings
from sparse4d_ros.errors import InputError, unknown_name
from sparse4d_ros.perception.settings import PerceptionSettings
from sparse4d_ros.sensors.rig import load_rig
from sparse4d_ros.tracking.settings import TrackSettings


def aliases(pattern):
    """Nine levels, each of which names the one before nine times."""
    levels = [pattern.format(n, ", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 10)]
    return "\n".join(["a0: &a0 {x: 1}", *levels, "ground_z: *a9"])


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "rig.yaml").write_text(text)
        return load_rig(tmp_path / "rig.yaml")

    return load


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (aliases("a{0}: &a{0} [{1}]"), "over 100,000 values"),
        (aliases("a{0}: &a{0} {{<<: [{1}]}}"), "over 100,000 values"),
        ("cameras: &loop {a: *loop}", "or 50 levels"),
        ("ground_z: " + "[" * 3000 + "]" * 3000, "not valid YAML"),
        ("ground_z: 2024-13-45", "ground_z: expected a number, found '2024-13-45'"),
        ("ground_z: " + "9" * 400, "ground_z: expected a number"),
        ("ground_z: " + "9" * 5000, "not valid YAML"),
        ("ground_z: .nan", "ground_z: expected a number, found nan"),
        ("ground_z: true", "ground_z: expected a number, found 'true'"),
        ("ground_z: !!int x", "not valid YAML"),
        ("ground_z: !!bool x", "not valid YAML"),
        (f"ground_z: {list(range(2000))}", "ground_z: expected a number, found .0, 1"),
        ("x" * 900 + ": 1", "unknown key"),
        (
            "cameras: {a: {extrinsics: {translation: [1, 2]}}}",
            r"a: extrinsics: translation\[2\] is",
        ),
        ("cameras: {a: {extrinsics: {translaton: [1, 2, 3]}}}", "did you mean 'translation'"),
        ("cameras: {a: {intrinsics: {width: 1.5}}}", "width: expected a whole number, found 1.5"),
    ],
    ids=lambda value: value[:30],
)
def test_a_senseless_file_gets_a_short_error_that_names_it(load, text, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        load(text)
    assert "rig.yaml" in str(refusal.value) and len(str(refusal.value)) < 600


@pytest.mark.parametrize(
    "text",
    [
        "stamped_when_sent: yes\nground_z: '-0.5'",
        "stamped_when_sent: on\t\nground_z: -0.5\t# a tab came before this\n",
        "stamped_when_sent:\tTrue\nground_z:\t-5e-1",
    ],
)
def test_what_people_type_means_what_they_meant(load, text):
    assert load(text) == load("stamped_when_sent: true\nground_z: -0.5")


def test_a_hint_does_not_mind_capitals():
    hint = unknown_name("parameter", "MAX_LATENCY", ["image_wait", "max_latency"])
    assert str(hint) == "unknown parameter 'MAX_LATENCY'; did you mean 'max_latency'?"


def settings_from(*flags):
    app, received = Typer(), []
    app.command()(with_settings()(lambda settings: received.append(settings)))
    CliRunner().invoke(app, flags, catch_exceptions=False)
    return received[0]


def test_every_setting_is_a_flag():
    assert settings_from() == PerceptionSettings()
    flags = "--layers 3 --tracking-coast-s 2 --tracking-birth-probability-by-class bus=0.4"
    tracking = TrackSettings(coast_s=2, birth_probability_by_class={"bus": 0.4})
    assert settings_from(*flags.split()) == PerceptionSettings(layers=3, tracking=tracking)
    with pytest.raises(InputError, match="score_threshold must be 0 to 1, not 30"):
        settings_from("--score-threshold", "30")


def test_python_may_give_paths_and_none():
    given = PerceptionSettings(None, Path("a.pth"), tracking=None, instances=None)
    assert given == PerceptionSettings(checkpoint="a.pth")


def test_the_launch_file_can_import_the_settings_without_anything_from_pip():
    code = "import sparse4d_ros.perception.settings"
    subprocess.run([sys.executable, "-S", "-c", code], cwd=Path(__file__).parents[1], check=True)
