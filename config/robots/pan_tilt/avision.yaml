# For params_file:= and `avision doctor --params`. The head itself comes from robot_description.
/**:
  ros__parameters:
    field_of_view: 1.05  # radians, horizontal; used only until the camera is calibrated

/**/saccade:
  ros__parameters:
    camera_frame: camera_optical_frame
    joints: [pan, tilt]
    speed_scale: 0.2  # increase after verifying the motion
    settle_time: 0.25  # hobby servos report the commanded position, which the real one lags
