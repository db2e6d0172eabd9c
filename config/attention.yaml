# The attention pipeline's nodes, and the settings in which they differ from the defaults.
/**/attention:
  ros__parameters:
    whole_objects: true  # one fixation per object, at its centre rather than on its contour
    count: 20

/**/saccade:
  ros__parameters:
    held: true  # except on the simulator
