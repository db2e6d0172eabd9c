# The retina pipeline's nodes, and the settings in which they differ from the defaults.
/**/retina:
  ros__parameters:
    threads: 1

/**/attention:
  ros__parameters:
    input: retina/gaze_view
    method: sift
    last_node: false
    recovery_time: 0.0  # the retina keeps its own inhibition of return

/**/retina_classifier:
  ros__parameters:
    threads: 1
