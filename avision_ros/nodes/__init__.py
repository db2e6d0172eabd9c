"""One module per ROS 2 node, the base class of the nodes, and the Python client."""
