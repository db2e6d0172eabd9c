<!-- Goes inside the <robot> element of the head's URDF. The mock hardware reports each command as
     the position reached; replace it with your servos' plugin and parameters. -->
<ros2_control name="head" type="system">
  <hardware>
    <plugin>mock_components/GenericSystem</plugin>
  </hardware>
  <joint name="pan">
    <command_interface name="position"/>
    <state_interface name="position"><param name="initial_value">0.0</param></state_interface>
  </joint>
  <joint name="tilt">
    <command_interface name="position"/>
    <state_interface name="position"><param name="initial_value">0.0</param></state_interface>
  </joint>
</ros2_control>
