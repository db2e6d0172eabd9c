"""ROS 2 infrastructure for the nodes: messages, topics, services, parameters and launch."""
