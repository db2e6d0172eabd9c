<?xml version="1.0"?>
<!-- A camera on two hobby servos. Its signs are the opposite of the iCub's neck: positive pan looks
     right and positive tilt looks down. -->
<robot name="pan_tilt">
  <material name="servo"><color rgba="0.15 0.16 0.18 1"/></material>
  <material name="bracket"><color rgba="0.7 0.72 0.75 1"/></material>
  <material name="case"><color rgba="0.15 0.35 0.65 1"/></material>
  <material name="lens"><color rgba="0.02 0.02 0.02 1"/></material>

  <link name="base_link">
    <visual><origin xyz="0 0 -0.116"/><geometry><cylinder radius="0.045" length="0.008"/></geometry><material name="bracket"/></visual>
    <visual><origin xyz="0 0 -0.06"/><geometry><cylinder radius="0.01" length="0.12"/></geometry><material name="bracket"/></visual>
    <visual><origin xyz="-0.008 0 0.02"/><geometry><box size="0.04 0.022 0.04"/></geometry><material name="servo"/></visual>
  </link>

  <joint name="pan" type="revolute">
    <parent link="base_link"/>
    <child link="pan_link"/>
    <origin xyz="0 0 0.04"/>
    <axis xyz="0 0 -1"/>
    <limit lower="-1.570796" upper="1.570796" velocity="4.1888" effort="5"/>  <!-- -90° to 90°, 240°/s -->
  </joint>
  <link name="pan_link">
    <visual><origin xyz="0 0 0.002"/><geometry><cylinder radius="0.02" length="0.004"/></geometry><material name="bracket"/></visual>
    <visual><origin xyz="0 0 0.024"/><geometry><box size="0.022 0.04 0.04"/></geometry><material name="servo"/></visual>
  </link>

  <joint name="tilt" type="revolute">
    <parent link="pan_link"/>
    <child link="camera_link"/>
    <origin xyz="0 0 0.035"/>
    <axis xyz="0 1 0"/>
    <limit lower="-0.785398" upper="1.308997" velocity="4.1888" effort="5"/>  <!-- -45° to 75°, 240°/s -->
  </joint>
  <link name="camera_link">
    <visual><origin xyz="0 0.0225 0.012"/><geometry><box size="0.018 0.003 0.04"/></geometry><material name="bracket"/></visual>
    <visual><origin xyz="0 -0.0225 0.012"/><geometry><box size="0.018 0.003 0.04"/></geometry><material name="bracket"/></visual>
    <visual><origin xyz="0 0 0.04"/><geometry><box size="0.03 0.07 0.028"/></geometry><material name="case"/></visual>
    <visual><origin xyz="0.019 0 0.04" rpy="0 1.5708 0"/><geometry><cylinder radius="0.01" length="0.01"/></geometry><material name="lens"/></visual>
  </link>
  <joint name="camera_optical_joint" type="fixed">
    <parent link="camera_link"/>
    <child link="camera_optical_frame"/>
    <origin xyz="0.025 0 0.04" rpy="-1.570796327 0 -1.570796327"/>
  </joint>
  <link name="camera_optical_frame"/>
</robot>
