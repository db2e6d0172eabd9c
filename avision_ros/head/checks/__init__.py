"""The robot checks of `avision doctor`. `tools.doctor` collects their input from ROS."""
