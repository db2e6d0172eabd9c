"""Launch arguments, and the graph of nodes that `ros2 launch` and `avision up` start."""
