# The explore pipeline's nodes, and the settings in which they differ from the defaults.
/**/head_sim:
  ros__parameters:
    depth: true

/**/attention:
  ros__parameters:
    last_node: false
    max_rate: 5.0  # leaves CPU time for the detector
    saliency_rate: 4.0  # a map costs as much as the fixations
    max_pixels: 1000000  # downscales images larger than 720p
    count: 30  # several fall on each object
    recovery_time: 0.0  # scene_memory applies inhibition of return

/**/scene_memory:
  ros__parameters:
    threads: 2

/**/saccade:
  ros__parameters:
    held: true  # except on the simulator
    roam: false

/**/retina:
  ros__parameters:
    tessellation: 50k
    on_looks: true

# `features` and `recogniser` run only if they are the backend of scene_memory: see `naming`.
/**/features:
  ros__parameters:
    input: retina/gaze_view
    on_looks: true

/**/recogniser:
  ros__parameters:
    input: retina/gaze_view
    on_looks: true

/**/dashboard:
  ros__parameters:
    threads: 1
