"""A camera's lens from the file of a calibration tool: ROS's, OpenCV's or Kalibr's."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from sparse4d_ros.errors import InputError
from sparse4d_ros.sensors.cameras.camera_info import LensCalibration
from sparse4d_ros.settings import MAX_FILE_BYTES, read_yaml

# OpenCV fixes no key names. These are the usual ones, in lower case and without underscores.
_MATRIX_KEYS = "cameramatrix", "k", "mtx", "intrinsicmatrix"
_DISTORTION_KEYS = "distortioncoefficients", "distortioncoeffs", "distcoeffs", "d", "dist"


def read_lens(path: Path, name: str, has_topic: Callable[[str], bool]) -> LensCalibration:
    """Of a Kalibr file's cameras, the one with this camera's topic is taken, else with its name."""
    data = _parsed(path)
    try:
        if not isinstance(data, dict):
            raise InputError("it holds no keys with values")
        chain = {k: v for k, v in data.items() if isinstance(v, dict) and "intrinsics" in v}
        return _kalibr_lens(chain, name, has_topic) if chain else _matrix_lens(data)
    except KeyError as error:
        raise InputError(f"{path}: the key {error} is missing") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a usable calibration: {error}") from None


def _parsed(path: Path) -> Any:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(MAX_FILE_BYTES).lstrip()
    if "opencv-matrix" not in text and not text.startswith("%YAML:"):
        return read_yaml(path)
    text = text if text[0] in "%<{" else f"%YAML:1.0\n{text}"  # the header is often edited away
    storage = cv2.FileStorage()
    try:
        storage.open(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return _plain(storage.root())
    except (cv2.error, RecursionError) as error:
        raise InputError(f"OpenCV cannot read {path}: {str(error).strip()[-200:]}") from None


def _plain(node: Any) -> Any:
    if node.isMap():
        return {key: _plain(node.getNode(key)) for key in node.keys()}  # noqa: SIM118
    if node.isSeq():
        return [_plain(node.at(index)) for index in range(node.size())]
    return node.string() if node.isString() else node.real()


def _matrix_lens(data: dict[Any, Any]) -> LensCalibration:
    """ROS's camera_calibration and OpenCV. Without a size, it is for the images as they come."""
    values = {str(key).lower().replace("_", ""): value for key, value in data.items()}

    def numbers(*keys: str) -> tuple[float, ...]:
        return next((_numbers(values[key]) for key in keys if key in values), ())

    k, d = numbers(*_MATRIX_KEYS), numbers(*_DISTORTION_KEYS)
    if len(k) != 9:
        raise InputError("it needs a 'camera_matrix' of 9 numbers")
    if not any(key in values for key in _DISTORTION_KEYS) and any("dist" in v for v in values):
        raise InputError("it needs its 'distortion_coefficients' under that name")
    size = numbers("imagewidth", "width") + numbers("imageheight", "height")
    width, height = map(int, size or numbers("resolution", "imagesize") or (0, 0))
    model = str(values.get("distortionmodel") or values.get("cameramodel") or "")
    if not model and "fisheyemodel" in values:
        model = "equidistant" if values["fisheyemodel"] else "plumb_bob"
    if not model and len(d) == 4 and any(d):
        # cv2.fisheye gives four, and so may cv2. But in cv2's model, so wide a lens needs a low k1.
        if k[2] < 1.1 * k[0] or d[0] < -0.15:
            raise InputError("add 'distortion_model: equidistant' for a fisheye, or 'plumb_bob'")
        model = "equidistant"
    model = model or ("rational_polynomial" if len(d) > 5 else "plumb_bob")
    rectification = numbers("rectificationmatrix"), numbers("projectionmatrix")
    return LensCalibration(width, height, k, model, d, *rectification)


def _kalibr_lens(
    chain: dict[str, Any], name: str, has_topic: Callable[[str], bool]
) -> LensCalibration:
    ours = [key for key, camera in chain.items() if has_topic(str(camera.get("rostopic", "")))]
    ours = ours or ([name] if name in chain else list(chain))
    if len(ours) > 1:
        raise InputError(
            f"it has {', '.join(map(str, ours))}; give one of them the topic of {name} as its "
            "'rostopic', or name the camera after it in the rig file"
        )
    camera = chain[ours[0]]
    if camera.get("camera_model", "pinhole") != "pinhole":
        raise InputError(
            f"Kalibr's '{camera['camera_model']}' model is not supported; "
            "calibrate with pinhole-radtan or pinhole-equi"
        )
    (fx, fy, cx, cy), (width, height) = map(_numbers, (camera["intrinsics"], camera["resolution"]))
    distortion = str(camera["distortion_model"]), _numbers(camera["distortion_coeffs"])
    return LensCalibration(int(width), int(height), (fx, 0, cx, 0, fy, cy, 0, 0, 1), *distortion)


def _numbers(value: Any) -> tuple[float, ...]:
    numbers = np.array(value["data"] if isinstance(value, dict) else value, float).ravel()
    if not np.isfinite(numbers).all():
        raise InputError("it holds numbers that are not finite")
    return tuple(numbers.tolist())
