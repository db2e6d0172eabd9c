# For usb_cam. `v4l2-ctl --list-formats-ext` lists the supported formats.
/**:
  ros__parameters:
    video_device: /dev/video0
    pixel_format: mjpeg2rgb
    image_width: 640
    image_height: 480
    framerate: 30.0
    frame_id: camera_optical_frame  # the URDF's link with z forward and x right
    camera_name: head_camera  # its calibration is ~/.ros/camera_info/head_camera.yaml
    autofocus: false  # focusing changes the focal length
