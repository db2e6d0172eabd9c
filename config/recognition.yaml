# The recognition pipeline's nodes, and the settings in which they differ from the defaults.
/**/attention:
  ros__parameters:
    last_node: false
    recovery_time: 0.0  # no inhibition of return: stay on the object that the user presents

/**/features:
  ros__parameters:
    threads: 1

/**/recogniser:
  ros__parameters:
    threads: 1
