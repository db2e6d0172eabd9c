# For params_file:= and `avision doctor --params`. Only the neck moves; keep the eyes at zero.
/**/saccade:
  ros__parameters:
    camera_frame: l_eye_optical_frame
    joints: [neck_pitch, neck_roll, neck_yaw]
    speed_scale: 0.08  # 29°/s: the models' speed limits are placeholders, which count as 360°/s
    settle_time: 0.2  # the images have no stamps, so this covers their latency jitter
