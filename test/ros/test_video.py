"""Video cameras over DDS, in the message types of their own packages."""

import ctypes
import os
import subprocess
import sys
from dataclasses import asdict, replace
from importlib.util import find_spec
from pathlib import Path

import pytest
from ament_index_python import get_package_prefix
from ros.vehicle import Vehicle, assert_same_boxes, launch_small, with_images, without
from video_forms import encode, video_message

from sparse4d_ros.geometry.poses import quaternion_of
from sparse4d_ros.recordings.bags.message_types import VIDEO_MSGS
from sparse4d_ros.ros.messages import make
from sparse4d_ros.ros.player.frame_publisher import rig_of
from sparse4d_ros.sensors.cameras.video import VideoDecoder
from sparse4d_ros.sensors.images import decode
from sparse4d_ros.sensors.rig import Camera, Placement

MANIFEST = """<package format="3"><name>{}</name><version>0.0.0</version>
<description>x</description><maintainer email="a@example.org">x</maintainer><license>x</license>
<member_of_group>rosidl_interface_packages</member_of_group>
<export><build_type>ament_cmake</build_type></export></package>"""
CMAKE = """cmake_minimum_required(VERSION 3.16)
project({})
foreach(package ament_cmake rosidl_default_generators std_msgs)
  find_package(${{package}} REQUIRED)
endforeach()
rosidl_generate_interfaces(${{PROJECT_NAME}} msg/{}.msg DEPENDENCIES std_msgs)
ament_package()
"""


def build_messages(folder, generators):
    for name, text in VIDEO_MSGS.items():
        package, _, message = name.split("/")
        (folder / package / "msg").mkdir(parents=True, exist_ok=True)
        (folder / package / "msg" / f"{message}.msg").write_text(text)
        (folder / package / "package.xml").write_text(MANIFEST.format(package))
        (folder / package / "CMakeLists.txt").write_text(CMAKE.format(package, message))
    tools, environment = Path(sys.prefix), dict(os.environ)
    if generators.exists():  # the borrowed ROS 2 has no headers
        tools = generators
        environment |= dict.fromkeys(["AMENT_PREFIX_PATH", "CMAKE_PREFIX_PATH"], str(tools))
        del environment["PYTHONPATH"]
    environment["PATH"] = f"{tools / 'bin'}:{environment['PATH']}"
    options = "--merge-install", "--cmake-args", f"-DPython3_EXECUTABLE={tools / 'bin/python3'}"
    subprocess.run(["colcon", "build", *options], cwd=folder, env=environment, check=True)
    (folder / "done").touch()


@pytest.fixture
def video_packages(monkeypatch):
    """Unless they are installed, they are built once, beside this package's own messages."""
    if all(find_spec(name.partition("/")[0]) for name in VIDEO_MSGS):
        return
    home = Path(get_package_prefix("sparse4d_ros")).parents[1]
    folder = home / "workspace" / "video_messages"
    if not (folder / "done").exists():
        build_messages(folder, home / "generators")
    libraries = folder / "install" / "lib"
    [modules] = (folder / "install").glob("**/python3*/*-packages")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries), prepend=":")
    monkeypatch.setenv("PYTHONPATH", str(modules), prepend=":")
    monkeypatch.syspath_prepend(modules)
    for library in sorted(libraries.glob("*.so")):  # this process has read its library path already
        ctypes.CDLL(str(library), mode=os.RTLD_LAZY | os.RTLD_GLOBAL)


VIDEO = {
    "CAM_FRONT": ("FFMPEGPacket", "h264", "ffmpeg"),
    "CAM_BACK": ("CompressedVideo", "h265", "video"),
    "CAM_BACK_LEFT": ("CompressedImage", "h264", "compressed"),
}
LOST, BLIND = 5, range(5, 8)  # of CAM_FRONT


def test_video_beside_jpeg_gives_the_librarys_boxes_and_a_lost_packet_is_owned_up_to(
    video_packages, probe, small_checkpoint, scene, offline
):
    frames, rig, messages = scene[:10], rig_of(scene[0]), {}
    for name, (kind, codec, leaf) in VIDEO.items():
        images = [image for frame in frames for image in frame.images if image.name == name]
        lens, pose = images[0].intrinsics, images[0].base_from_camera
        mount = Placement(tuple(pose[:3, 3].tolist()), tuple(quaternion_of(pose).tolist()))
        rig.cameras[name] = Camera(f"{name}/image_raw/{leaf}", intrinsics=lens, extrinsics=mount)
        decoder = VideoDecoder(codec, None)
        for index, data in encode([decode(image.picture) for image in images], codec):
            header = make.header(images[index].stamp_ns, name)
            messages[name, index] = video_message(make, kind, codec, data, header)
            [(_, picture)] = decoder.decode(data, images[index].stamp_ns)
            frames[index] = with_images(
                frames[index], lambda i, p=picture: replace(i, picture=p), name
            )

    def stills(frame):
        return replace(frame, images=tuple(i for i in frame.images if i.name not in VIDEO))

    vehicle = Vehicle(probe, [stills(frames[0])], rig)
    create, cameras = probe.node.create_publisher, rig.cameras
    videos = {name: create(type(messages[name, 0]), cameras[name].topic, 10) for name in VIDEO}
    launch_small(probe, small_checkpoint, rig=probe.write("rig.yaml", asdict(rig)))
    vehicle.wait_until_heard()
    probe.wait(lambda: all(video.get_subscription_count() for video in videos.values()))

    def send(frame):
        index = frames.index(frame)
        vehicle.publisher.publish_poses(frame)
        for image in sorted(frame.images, key=lambda image: image.stamp_ns):
            if image.name not in VIDEO:
                vehicle.publisher.publish_image(image)
            elif (image.name, index) != ("CAM_FRONT", LOST):
                videos[image.name].publish(messages[image.name, index])

    outputs = vehicle.drive(frames, send)
    seen = [without(f, "CAM_FRONT") if n in BLIND else f for n, f in enumerate(frames)]
    assert_same_boxes(outputs, offline(seen))
