# The table-top pipeline's nodes, and the settings in which they differ from the defaults.
/**/head_sim:
  ros__parameters:
    arm: true
    stereo: true

/**/features:
  ros__parameters:
    descriptor: segments

/**/tabletop_classifier:
  ros__parameters:
    threads: 1

/**/saccade:
  ros__parameters:
    roam: false  # the head moves only when `grasp` asks it to
