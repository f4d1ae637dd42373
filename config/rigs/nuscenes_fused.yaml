# The rig 'nuscenes', with its lidar and its five radars. In a dataroot, the names are channels.
base_frame: base_link
model_frame: LIDAR_TOP
cameras:
  CAM_FRONT: {topic: /CAM_FRONT/image_rect_compressed}
  CAM_FRONT_RIGHT: {topic: /CAM_FRONT_RIGHT/image_rect_compressed}
  CAM_FRONT_LEFT: {topic: /CAM_FRONT_LEFT/image_rect_compressed}
  CAM_BACK: {topic: /CAM_BACK/image_rect_compressed}
  CAM_BACK_LEFT: {topic: /CAM_BACK_LEFT/image_rect_compressed}
  CAM_BACK_RIGHT: {topic: /CAM_BACK_RIGHT/image_rect_compressed}
lidars:
  LIDAR_TOP: {topic: /LIDAR_TOP}
radars:
  RADAR_FRONT: {topic: /RADAR_FRONT}
  RADAR_FRONT_LEFT: {topic: /RADAR_FRONT_LEFT}
  RADAR_FRONT_RIGHT: {topic: /RADAR_FRONT_RIGHT}
  RADAR_BACK_LEFT: {topic: /RADAR_BACK_LEFT}
  RADAR_BACK_RIGHT: {topic: /RADAR_BACK_RIGHT}
