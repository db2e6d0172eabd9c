<?xml version="1.0"?>
<!-- The simulator's arm: a SCARA on a vertical slide, with a parallel gripper that points down.
     arm_base coincides with the head's root link. tool_tip is between the fingertips, and the
     fingers close along its y axis. The magenta sphere at tool_marker is tracked by the cameras. -->
<robot name="scara_arm">
  <material name="shell"><color rgba="0.9 0.9 0.88 1"/></material>
  <material name="metal"><color rgba="0.4 0.42 0.45 1"/></material>
  <material name="rubber"><color rgba="0.12 0.12 0.13 1"/></material>
  <material name="marker"><color rgba="1 0.05 0.9 1"/></material>

  <link name="arm_base">
    <inertial><mass value="1"/><inertia ixx="0.01" ixy="0" ixz="0" iyy="0.01" iyz="0" izz="0.01"/></inertial>
    <visual><origin xyz="-0.06 -0.32 0.04"/><geometry><box size="0.04 0.05 0.72"/></geometry><material name="metal"/></visual>
    <visual><origin xyz="-0.05 -0.15 -0.3"/><geometry><box size="0.04 0.32 0.04"/></geometry><material name="metal"/></visual>
  </link>

  <joint name="arm_lift" type="prismatic">
    <parent link="arm_base"/>
    <child link="arm_carriage"/>
    <origin xyz="0 -0.32 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-0.2" upper="0.34" velocity="0.3" effort="60"/>
  </joint>
  <link name="arm_carriage">
    <inertial><mass value="0.5"/><inertia ixx="0.002" ixy="0" ixz="0" iyy="0.002" iyz="0" izz="0.002"/></inertial>
    <visual><origin xyz="-0.03 0 0.07"/><geometry><box size="0.12 0.07 0.04"/></geometry><material name="shell"/></visual>
  </link>

  <joint name="arm_shoulder" type="revolute">
    <parent link="arm_carriage"/>
    <child link="upper_arm"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.4" upper="1.4" velocity="1.5" effort="15"/>
  </joint>
  <link name="upper_arm">
    <inertial><origin xyz="0.275 0 0"/><mass value="0.6"/><inertia ixx="0.002" ixy="0" ixz="0" iyy="0.015" iyz="0" izz="0.015"/></inertial>
    <visual><origin xyz="0.275 0 0.033"/><geometry><box size="0.6 0.05 0.034"/></geometry><material name="shell"/></visual>
  </link>

  <joint name="arm_elbow" type="revolute">
    <parent link="upper_arm"/>
    <child link="forearm"/>
    <origin xyz="0.55 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="0.1" upper="2.75" velocity="1.5" effort="15"/>
  </joint>
  <link name="forearm">
    <inertial><origin xyz="0.275 0 0"/><mass value="0.5"/><inertia ixx="0.002" ixy="0" ixz="0" iyy="0.013" iyz="0" izz="0.013"/></inertial>
    <visual><origin xyz="0.275 0 0"/><geometry><box size="0.59 0.04 0.03"/></geometry><material name="shell"/></visual>
  </link>

  <joint name="arm_wrist" type="revolute">
    <parent link="forearm"/>
    <child link="palm"/>
    <origin xyz="0.55 0 -0.16"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.141593" upper="3.141593" velocity="3" effort="5"/>
  </joint>
  <link name="palm">
    <inertial><mass value="0.3"/><inertia ixx="0.002" ixy="0" ixz="0" iyy="0.002" iyz="0" izz="0.002"/></inertial>
    <visual><origin xyz="0 0 0.08"/><geometry><box size="0.009 0.009 0.15"/></geometry><material name="metal"/></visual>
    <visual><origin xyz="0 0 0.008"/><geometry><box size="0.03 0.14 0.016"/></geometry><material name="metal"/></visual>
    <collision><origin xyz="0 0 0.008"/><geometry><box size="0.03 0.14 0.016"/></geometry></collision>
  </link>

  <joint name="tool_marker_joint" type="fixed">
    <parent link="palm"/>
    <child link="tool_marker"/>
    <origin xyz="0 0 0.05"/>
  </joint>
  <link name="tool_marker">
    <inertial><mass value="0.01"/><inertia ixx="0.0001" ixy="0" ixz="0" iyy="0.0001" iyz="0" izz="0.0001"/></inertial>
    <visual><geometry><sphere radius="0.018"/></geometry><material name="marker"/></visual>
  </link>

  <joint name="tool_tip_joint" type="fixed">
    <parent link="palm"/>
    <child link="tool_tip"/>
    <origin xyz="0 0 -0.1"/>
  </joint>
  <link name="tool_tip">
    <inertial><mass value="0.01"/><inertia ixx="0.0001" ixy="0" ixz="0" iyy="0.0001" iyz="0" izz="0.0001"/></inertial>
  </link>

  <!-- The position of gripper is half the opening. -->
  <joint name="gripper" type="prismatic">
    <parent link="palm"/>
    <child link="left_finger"/>
    <axis xyz="0 1 0"/>
    <limit lower="0" upper="0.065" velocity="0.1" effort="15"/>
  </joint>
  <link name="left_finger">
    <inertial><mass value="0.1"/><inertia ixx="0.0005" ixy="0" ixz="0" iyy="0.0005" iyz="0" izz="0.0005"/></inertial>
    <visual><origin xyz="0 0.004 -0.05"/><geometry><box size="0.03 0.008 0.1"/></geometry><material name="rubber"/></visual>
    <collision><origin xyz="0 0.004 -0.05"/><geometry><box size="0.03 0.008 0.1"/></geometry></collision>
  </link>

  <joint name="gripper_mirror" type="prismatic">
    <parent link="palm"/>
    <child link="right_finger"/>
    <axis xyz="0 -1 0"/>
    <limit lower="0" upper="0.065" velocity="0.1" effort="15"/>
    <mimic joint="gripper"/>
  </joint>
  <link name="right_finger">
    <inertial><mass value="0.1"/><inertia ixx="0.0005" ixy="0" ixz="0" iyy="0.0005" iyz="0" izz="0.0005"/></inertial>
    <visual><origin xyz="0 -0.004 -0.05"/><geometry><box size="0.03 0.008 0.1"/></geometry><material name="rubber"/></visual>
    <collision><origin xyz="0 -0.004 -0.05"/><geometry><box size="0.03 0.008 0.1"/></geometry></collision>
  </link>
</robot>
