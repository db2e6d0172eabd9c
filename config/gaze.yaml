# The gaze pipeline's nodes. The model chooses the descriptor, and an eye's URDF and world.
/**/features:
  ros__parameters:
    threads: 1

/**/gaze_controller:
  ros__parameters:
    threads: 1
