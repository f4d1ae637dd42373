"""The CPU that six 1080p video cameras at 10 Hz take: benchmark_video.py MEGABITS_PER_S"""

import sys
import time

import cv2
import numpy as np
from vehicle import MS, RING, START_NS, Vehicle, make
from video_forms import encode, video_message

from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.sensors.images import decode

COUNT = 40


def drive_forward():
    """Detail at every scale that flows outward, under sensor noise."""
    rng = np.random.default_rng(0)
    layers = (rng.integers(0, 64, (9 * n, 16 * n, 3), np.uint8) for n in (1, 4, 16, 60))
    street = sum(cv2.resize(layer, (1920, 1080)) for layer in layers)
    for index in range(COUNT):
        zoom = cv2.getRotationMatrix2D((960, 540), 0, 1.02**index)
        noise = rng.integers(0, 4, street.shape, np.uint8)
        yield cv2.warpAffine(street, zoom, (1920, 1080)) + noise


if __name__ == "__main__":
    pictures = list(drive_forward())
    for codec in "h264", "h265":
        packets = encode(pictures, codec, crf=None, b=f"{sys.argv[1]}M", g="10")
        vehicle = Vehicle(lens=Intrinsics(1920, 1080, 1400, 1400, 960, 540), in_background=True)
        frames_s = rgb_s = executor_s = frames = 0
        for index, data in packets:
            stamp_ns, started_s = START_NS + 100 * MS * index, time.process_time()
            own_s = time.thread_time()
            vehicle.send_pose(stamp_ns)
            for name in RING:
                header = make.header(stamp_ns, name)
                message = video_message(make, "CompressedVideo", codec, data, header)
                vehicle.assembler.add_image(name, message, index / 10)
            while not (made := vehicle.assembler.poll(index / 10)):
                time.sleep(0.02)
            executor_s += time.thread_time() - own_s
            frames_s += (made_s := time.process_time()) - started_s
            frames += len([decode(image.picture) for image in made[0].images]) // len(RING)
            rgb_s += time.process_time() - made_s
        seconds, megabits = frames / 10, sum(len(data) for _, data in packets) * 8e-6
        print(
            f"{codec} at {megabits / seconds:.1f} Mbit/s a camera, {frames} whole frames: "
            f"{frames_s / seconds:.2f} cores to decode ({executor_s / seconds:.3f} on the calling "
            f"thread), and {rgb_s / seconds:.2f} more if every picture is turned to RGB"
        )
