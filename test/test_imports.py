import ast
import subprocess
import sys
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "sparse4d_ros"
ORDER = [
    *(
        "errors",
        "stopping",
        "fields",
        "files",
        "settings",
        "progress",
        "geometry",
        "messages",
        "sensors",
        "network",
    ),
    *("checkpoints", "views", "runtimes", "tracking", "perception", "inference", "drawing"),
    *("recordings", "offline", "simulation", "training", "adaptation", "evaluation", "ros", "cli"),
]
ROS = ("rclpy", "tf2_", "message_filters", "launch", "sparse4d_ros.msg")


def imports():
    """(folder, imported module) for every import, also those inside functions."""
    for path in PACKAGE.rglob("*.py"):
        folder = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())) if not folder.startswith("_") else ():
            if isinstance(node, ast.ImportFrom):
                yield folder, node.module
            elif isinstance(node, ast.Import):
                yield from ((folder, alias.name) for alias in node.names)


def test_imports_between_folders_go_one_way():
    backward = [
        (folder, module)
        for folder, module in imports()
        for later in ORDER[ORDER.index(folder) + 1 :]
        if module.split(".")[:2] == ["sparse4d_ros", later]
    ]
    assert backward == []


def test_only_the_ros_folder_imports_ros():
    users = {
        folder
        for folder, module in imports()
        if module.startswith(ROS) or module.split(".")[0].endswith(("_msgs", "_srvs"))
    }
    assert users == {"ros"}


def test_training_simulation_and_timing_need_no_ros_bags_or_devkit():
    modules = "cli.main", "training.trainer", "simulation.dataroot", "evaluation.speed"
    code = (
        f"import sys, {', '.join(f'sparse4d_ros.{name}' for name in modules)}; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"rclpy", "rosbags", "mcap", "nuscenes", "av"} & set(loaded)
