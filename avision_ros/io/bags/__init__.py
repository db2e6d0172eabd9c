"""ROS 1 and ROS 2 bags, read without ROS.

`rosbags` decodes the messages and the `mcap` library parses MCAP records. Neither continues past
corruption or reads a truncated file, so the modules `mcap`, `ros1` and `sqlite` iterate over the
containers. Each defines:

- `count_messages(path)`: the message count of each topic, or None without a valid index.
- `read_messages(path, topics)`: the messages, with a marker for each skipped chunk.
"""
