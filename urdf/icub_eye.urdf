<?xml version="1.0"?>
<!-- The iCub's right eye as Lanihun et al. move it: links 6 and 7 of their Table 1, with their limits,
     on a fixed head. The camera is at the centre of the eye, so it only rotates. Names and
     directions are those of icub_head: positive tilt looks up and positive pan looks right. -->
<robot name="icub_eye">
  <material name="shell"><color rgba="0.96 0.96 0.95 1"/></material>
  <material name="iris"><color rgba="0.16 0.2 0.26 1"/></material>
  <material name="metal"><color rgba="0.4 0.42 0.45 1"/></material>

  <link name="head_base">
    <visual><origin xyz="0 0 0.04"/><geometry><cylinder radius="0.02" length="0.08"/></geometry><material name="metal"/></visual>
    <visual><origin xyz="-0.012 0 0.158"/><geometry><sphere radius="0.083"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0.006 0 0.118"/><geometry><sphere radius="0.064"/></geometry><material name="shell"/></visual>
  </link>

  <joint name="eyes_tilt" type="revolute">
    <parent link="head_base"/>
    <child link="eyes_tilt_frame"/>
    <origin xyz="0.054 0 0.145"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-0.663243" upper="0.314177" velocity="6.2832" effort="5"/>  <!-- -38° to 18° -->
  </joint>
  <link name="eyes_tilt_frame">
    <!-- The left eye, which tilts with the right and is not used -->
    <visual><origin xyz="0 0.034 0"/><geometry><sphere radius="0.02"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0.0085 0.034 0"/><geometry><sphere radius="0.0135"/></geometry><material name="iris"/></visual>
  </link>

  <joint name="r_eye_pan_joint" type="revolute">
    <parent link="eyes_tilt_frame"/>
    <child link="r_eye"/>
    <origin xyz="0 -0.034 0"/>
    <axis xyz="0 0 -1"/>
    <limit lower="-0.523616" upper="0.523616" velocity="6.2832" effort="5"/>  <!-- -30° to 30° -->
  </joint>
  <link name="r_eye">
    <visual><geometry><sphere radius="0.02"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0.0085 0 0"/><geometry><sphere radius="0.0135"/></geometry><material name="iris"/></visual>
  </link>

  <joint name="r_eye_optical_joint" type="fixed">
    <parent link="r_eye"/>
    <child link="r_eye_optical_frame"/>
    <origin rpy="-1.570796327 0 -1.570796327"/>
  </joint>
  <link name="r_eye_optical_frame"/>
</robot>
