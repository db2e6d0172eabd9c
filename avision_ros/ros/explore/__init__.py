"""ROS interface of the explore pipeline: services, actions, map topics and backends."""
