"""The dashboard's web page and server, independent of ROS."""
