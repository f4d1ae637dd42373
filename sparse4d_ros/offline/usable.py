"""Frames whose images have been converted, less the images that could not be."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import CameraImage, Frame

log = logging.getLogger(__name__)


def with_images(
    frames: Iterable[Frame], convert: Callable[[CameraImage], CameraImage]
) -> Iterator[Frame]:
    with ThreadPoolExecutor(thread_name_prefix="images") as pool:
        for frame in frames:
            images, missing = [], list(frame.missing)
            for image, job in [(image, pool.submit(convert, image)) for image in frame.images]:
                try:
                    images.append(job.result())
                except InputError as error:
                    log.warning("leaving out %s at %d: %s", image.name, image.stamp_ns, error)
                    missing.append(image.name)
            if images:
                yield replace(frame, images=tuple(images), missing=tuple(missing))
