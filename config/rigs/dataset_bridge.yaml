# ros2_dataset_bridge's nuScenes player, which stamps each message as it sends it.
stamped_when_sent: true
model_frame: LIDAR_TOP
cameras:
  CAM_FRONT: {topic: /nuscenes/CAM_FRONT/image}
  CAM_FRONT_RIGHT: {topic: /nuscenes/CAM_FRONT_RIGHT/image}
  CAM_FRONT_LEFT: {topic: /nuscenes/CAM_FRONT_LEFT/image}
  CAM_BACK: {topic: /nuscenes/CAM_BACK/image}
  CAM_BACK_LEFT: {topic: /nuscenes/CAM_BACK_LEFT/image}
  CAM_BACK_RIGHT: {topic: /nuscenes/CAM_BACK_RIGHT/image}
