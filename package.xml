<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>avision_ros</name>
  <version>0.2.0</version>
  <description>Active vision for ROS 2 on a CPU</description>
  <maintainer email="maintainers@users.noreply.avisionros.example">The avision_ros maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>robot_state_publisher</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>ros2run</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>rviz2</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>tf2_ros_py</exec_depend>
  <exec_depend>trajectory_msgs</exec_depend>
  <exec_depend>vision_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <!-- pip adds the other libraries in setup.py to a venv (docs/install.md), since rosdep has no
       usable key for them on Ubuntu 24.04. Too old there: cryptography, Matplotlib, Numba, pydantic, scikit-learn,
       SciPy. Only by pip, outside a venv: ONNX Runtime, PyBullet, rosbags, timm, torch, trimesh.
       No key: av, backports.zstd, cma, distributed, lz4, mcap, onnx, pillow-heif, threadpoolctl.
       pycocotools and transformers come from pip too. -->
  <exec_depend>python3-dev</exec_depend>
  <exec_depend>python3-filelock</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <exec_depend>python3-pil</exec_depend>
  <exec_depend>python3-psutil</exec_depend>
  <exec_depend>python3-tornado</exec_depend>
  <exec_depend>python3-tqdm</exec_depend>
  <exec_depend>python3-venv</exec_depend>
  <exec_depend>python3-yaml</exec_depend>

  <test_depend>cv_bridge</test_depend>
  <test_depend>git</test_depend>
  <test_depend>launch_pytest</test_depend>
  <test_depend>python3-hypothesis</test_depend>
  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
