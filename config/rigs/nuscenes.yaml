# nuScenes' six cameras, as 'sparse4d convert' and the usual converters publish them.
# Calibration differs from car to car, so it comes from CameraInfo and TF.
base_frame: base_link
model_frame: LIDAR_TOP
cameras:
  CAM_FRONT: {topic: /CAM_FRONT/image_rect_compressed}
  CAM_FRONT_RIGHT: {topic: /CAM_FRONT_RIGHT/image_rect_compressed}
  CAM_FRONT_LEFT: {topic: /CAM_FRONT_LEFT/image_rect_compressed}
  CAM_BACK: {topic: /CAM_BACK/image_rect_compressed}
  CAM_BACK_LEFT: {topic: /CAM_BACK_LEFT/image_rect_compressed}
  CAM_BACK_RIGHT: {topic: /CAM_BACK_RIGHT/image_rect_compressed}
