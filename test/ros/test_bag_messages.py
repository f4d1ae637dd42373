"""What is written to bags without ROS is what ROS itself would send."""

from mcap.reader import make_reader
from rclpy.serialization import deserialize_message, serialize_message
from rosidl_runtime_py.utilities import get_message

from sparse4d_ros import Perception, open_recording
from sparse4d_ros.messages import results as result_messages
from sparse4d_ros.offline.outputs import OutputFiles
from sparse4d_ros.offline.running import run_recording
from sparse4d_ros.offline.to_bag import convert_to_bag
from sparse4d_ros.recordings.nuscenes.writer import write_dataroot
from sparse4d_ros.ros.messages import make
from sparse4d_ros.simulation.scenes import generate_scene
from sparse4d_ros.tracking.settings import TrackSettings


def last_messages(path):
    with path.open("rb") as file:
        return {
            channel.topic: deserialize_message(message.data, get_message(schema.name))
            for schema, channel, message in make_reader(file).iter_messages()
        }


def as_received(message):
    return deserialize_message(serialize_message(message), type(message))


def test_rclpy_reads_a_converted_bag_and_a_bag_of_results(tiny_checkpoint, tmp_path):
    with write_dataroot(tmp_path / "world") as writer:
        writer.add_scene("one", generate_scene(0, keyframes=[0, 1]))
    dataroot, results = open_recording(tmp_path / "world"), []
    convert_to_bag(dataroot, dataroot, tmp_path / "in.mcap")
    tracking = TrackSettings(birth_probability=0.01)
    perception = Perception(checkpoint=tiny_checkpoint, score_threshold=0, tracking=tracking)
    outputs = OutputFiles(bag=tmp_path / "out.mcap")
    run_recording(perception, open_recording(tmp_path / "in.mcap"), outputs, results.append)

    result, sensors = results[-1], last_messages(tmp_path / "in.mcap")
    image = result.frame.images[0]
    header = make.header(image.stamp_ns, image.name)
    assert sensors[f"/{image.name}/image_rect_compressed"] == make.image(image.picture, header)
    assert sensors[f"/{image.name}/camera_info"] == make.camera_info(image.intrinsics, header)
    assert len(sensors["/LIDAR_TOP"].data) == sensors["/LIDAR_TOP"].width * 20 > 0

    found, header = last_messages(outputs.bag), make.header(result.frame.stamp_ns, "base_link")
    fresh = result_messages.ResultMessages(make)  # the bag's entries have been filled twice
    assert len(result.tracks) > 0
    assert found["/sparse4d/detections"] == fresh.detection_array(result.detections, header)
    sent = found["/sparse4d/detections"].detections[0].results[0].pose.covariance.reshape(6, 6)
    assert (sent[:3, :3] == result.detections.position_covariances[0]).all()
    assert (sent.diagonal() > 0).all()
    tracks = fresh.track_array(result, result.tracks, header)
    assert found["/sparse4d/tracks"] == as_received(tracks)
    assert found["/sparse4d/forecasts"] == as_received(fresh.forecast_array(result.tracks, header))
    assert found["/tf"].transforms[-1].child_frame_id == "base_link"
    assert found["/sparse4d/markers"].markers[1].pose.orientation.w == 1
