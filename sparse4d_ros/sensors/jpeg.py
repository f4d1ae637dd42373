"""Pictures to JPEG."""

import cv2

from sparse4d_ros.geometry.frames import COMPRESSED, Picture
from sparse4d_ros.sensors.images import decode

QUALITY = 92


def as_jpeg(picture: Picture) -> Picture:
    """A JPEG of the scene stays as it is. Anything else, a Bayer mosaic too, is encoded."""
    if picture.is_jpeg and picture.encoding == COMPRESSED:
        return picture
    bgr = cv2.cvtColor(decode(picture), cv2.COLOR_RGB2BGR)
    _, data = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, QUALITY])
    return Picture(data.tobytes(), COMPRESSED)
