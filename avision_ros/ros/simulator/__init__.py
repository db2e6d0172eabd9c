"""ROS interfaces of the simulator: its clock, mobile base and arm."""
