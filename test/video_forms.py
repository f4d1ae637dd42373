"""Pictures as H.264 or H.265 packets, in the messages that carry them."""

from array import array
from fractions import Fraction

import av
import numpy as np

KEYFRAME_EVERY = 8


def encode(pictures, codec, pixels="yuv420p", colours="ITU601", full=False, **options):
    """(index of the picture, bytes) in the order of sending. An option of None is left out."""
    encoder = av.CodecContext.create({"h264": "libx264", "h265": "libx265"}[codec], "w")
    encoder.height, encoder.width = pictures[0].shape[:2]
    encoder.pix_fmt, encoder.time_base, encoder.thread_count = pixels, Fraction(1, 10), 1
    encoder.colorspace, encoder.color_range = {"ITU709": 1, "ITU601": 6}[colours], 1 + full
    usual = {"preset": "veryfast", "tune": "zerolatency", "crf": "10", "g": str(KEYFRAME_EVERY)}
    if codec == "h265":
        usual["x265-params"] = "log-level=none:pools=none:scenecut=0"
    else:
        usual["sc_threshold"] = "0"
    encoder.options = {key: value for key, value in (usual | options).items() if value}
    packets = []
    for index, rgb in enumerate(pictures):
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24").reformat(
            format=pixels, dst_colorspace=colours, dst_color_range="JPEG" if full else "MPEG"
        )
        frame.pts = index
        packets += encoder.encode(frame)
    return [(packet.pts, bytes(packet)) for packet in packets + encoder.encode(None)]


def video_message(make, kind, codec, data, header):
    data = array("B", data)
    if kind == "FFMPEGPacket":
        packet = make.types("ffmpeg_image_transport_msgs/msg/FFMPEGPacket")
        encoding = {"h264": "libx264", "h265": "hevc;nv12;bgr8;bgr8"}.get(codec, codec)
        return packet(header=header, encoding=encoding, data=data)
    if kind == "CompressedImage":
        return make.types("sensor_msgs/msg/CompressedImage")(header=header, format=codec, data=data)
    video = make.types("foxglove_msgs/msg/CompressedVideo")
    return video(timestamp=header.stamp, frame_id=header.frame_id, format=codec, data=data)
