<?xml version="1.0"?>
<!-- An iCub head, made of primitives so that it needs no mesh files. head_base is at the base of the
     neck, x forward and z up. As on the robot, positive pitch and tilt look up, positive yaw looks
     left and positive eye pan looks right. Each camera sits just in front of its pupil. -->
<robot name="icub_head">
  <material name="shell"><color rgba="0.96 0.96 0.95 1"/></material>
  <material name="lid"><color rgba="0.8 0.81 0.83 1"/></material>
  <material name="eyeball"><color rgba="1 1 1 1"/></material>
  <material name="iris"><color rgba="0.16 0.2 0.26 1"/></material>
  <material name="pupil"><color rgba="0.02 0.02 0.02 1"/></material>
  <material name="light"><color rgba="1 0.16 0.25 1"/></material>
  <material name="metal"><color rgba="0.4 0.42 0.45 1"/></material>
  <material name="suit"><color rgba="0.75 0.1 0.12 1"/></material>

  <link name="head_base">
    <!-- Shoulders and chest -->
    <visual><origin xyz="-0.005 0 -0.035" rpy="1.5708 0 0"/><geometry><cylinder radius="0.04" length="0.2"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="-0.008 0 -0.078"/><geometry><sphere radius="0.075"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="-0.008 0 -0.15"/><geometry><cylinder radius="0.06" length="0.12"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="-0.005 0.105 -0.037"/><geometry><sphere radius="0.044"/></geometry><material name="suit"/></visual>
    <visual><origin xyz="-0.005 0.112 -0.1"/><geometry><cylinder radius="0.029" length="0.12"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="-0.005 0.112 -0.16"/><geometry><sphere radius="0.029"/></geometry><material name="metal"/></visual>
    <visual><origin xyz="-0.005 -0.105 -0.037"/><geometry><sphere radius="0.044"/></geometry><material name="suit"/></visual>
    <visual><origin xyz="-0.005 -0.112 -0.1"/><geometry><cylinder radius="0.029" length="0.12"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="-0.005 -0.112 -0.16"/><geometry><sphere radius="0.029"/></geometry><material name="metal"/></visual>
    <visual><origin xyz="0 0 0.006"/><geometry><cylinder radius="0.034" length="0.014"/></geometry><material name="suit"/></visual>
    <visual><origin xyz="0 0 0.0225"/><geometry><cylinder radius="0.02" length="0.045"/></geometry><material name="metal"/></visual>
  </link>

  <joint name="neck_pitch" type="revolute">
    <parent link="head_base"/>
    <child link="neck_1"/>
    <origin xyz="0 0 0.04"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-0.698132" upper="0.383972" velocity="2.0944" effort="5"/>  <!-- -40° to 22°, 120°/s -->
  </joint>
  <link name="neck_1">
    <visual><origin xyz="0 0 0" rpy="1.5708 0 0"/><geometry><cylinder radius="0.013" length="0.054"/></geometry><material name="metal"/></visual>
  </link>

  <joint name="neck_roll" type="revolute">
    <parent link="neck_1"/>
    <child link="neck_2"/>
    <origin xyz="0 0 0.0095"/>
    <axis xyz="1 0 0"/>
    <limit lower="-0.349066" upper="0.349066" velocity="2.0944" effort="5"/>  <!-- -20° to 20°, 120°/s -->
  </joint>
  <link name="neck_2">
    <visual><origin xyz="0 0 0.008"/><geometry><cylinder radius="0.022" length="0.03"/></geometry><material name="metal"/></visual>
  </link>

  <joint name="neck_yaw" type="revolute">
    <parent link="neck_2"/>
    <child link="head"/>
    <origin xyz="0 0 0.0105"/>
    <axis xyz="0 0 1"/>
    <limit lower="-0.872665" upper="0.872665" velocity="2.0944" effort="5"/>  <!-- -50° to 50°, 120°/s -->
  </joint>
  <link name="head">
    <!-- Skull, jaw and nose -->
    <visual><origin xyz="-0.012 0 0.098"/><geometry><sphere radius="0.083"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0.006 0 0.058"/><geometry><sphere radius="0.064"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0.0655 0 0.066"/><geometry><sphere radius="0.009"/></geometry><material name="shell"/></visual>
    <!-- Ears -->
    <visual><origin xyz="-0.012 0.081 0.088" rpy="1.5708 0 0"/><geometry><cylinder radius="0.024" length="0.016"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="-0.012 0.081 0.088" rpy="1.5708 0 0"/><geometry><cylinder radius="0.015" length="0.018"/></geometry><material name="metal"/></visual>
    <visual><origin xyz="-0.012 -0.081 0.088" rpy="1.5708 0 0"/><geometry><cylinder radius="0.024" length="0.016"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="-0.012 -0.081 0.088" rpy="1.5708 0 0"/><geometry><cylinder radius="0.015" length="0.018"/></geometry><material name="metal"/></visual>
    <!-- Eyelids -->
    <visual><origin xyz="0.0525 0.0335 0.0895"/><geometry><sphere radius="0.0205"/></geometry><material name="lid"/></visual>
    <visual><origin xyz="0.0525 -0.0335 0.0895"/><geometry><sphere radius="0.0205"/></geometry><material name="lid"/></visual>
    <!-- Eyebrow lights -->
    <visual><origin xyz="0.0638 0.0235 0.1215" rpy="0 1.178 1.9946"/><geometry><cylinder radius="0.0026" length="0.0146"/></geometry><material name="light"/></visual>
    <visual><origin xyz="0.0585 0.035 0.1235" rpy="0 1.6462 2.0072"/><geometry><cylinder radius="0.0026" length="0.0148"/></geometry><material name="light"/></visual>
    <visual><origin xyz="0.0529 0.0465 0.1195" rpy="0 2.0873 2.0389"/><geometry><cylinder radius="0.0026" length="0.0157"/></geometry><material name="light"/></visual>
    <visual><origin xyz="0.0638 -0.0235 0.1215" rpy="0 1.178 -1.9946"/><geometry><cylinder radius="0.0026" length="0.0146"/></geometry><material name="light"/></visual>
    <visual><origin xyz="0.0585 -0.035 0.1235" rpy="0 1.6462 -2.0072"/><geometry><cylinder radius="0.0026" length="0.0148"/></geometry><material name="light"/></visual>
    <visual><origin xyz="0.0529 -0.0465 0.1195" rpy="0 2.0873 -2.0389"/><geometry><cylinder radius="0.0026" length="0.0157"/></geometry><material name="light"/></visual>
    <!-- Mouth lights -->
    <visual><origin xyz="0.0638 -0.0205 0.0405" rpy="0 2.2284 1.4521"/><geometry><cylinder radius="0.0026" length="0.0130"/></geometry><material name="light"/></visual>
    <visual><origin xyz="0.0647 -0.011 0.0355" rpy="0 1.8615 1.4985"/><geometry><cylinder radius="0.0026" length="0.0120"/></geometry><material name="light"/></visual>
    <visual><origin xyz="0.065 0 0.034" rpy="0 1.5708 1.5708"/><geometry><cylinder radius="0.0026" length="0.0136"/></geometry><material name="light"/></visual>
    <visual><origin xyz="0.0647 0.011 0.0355" rpy="0 1.2801 1.6431"/><geometry><cylinder radius="0.0026" length="0.0120"/></geometry><material name="light"/></visual>
    <visual><origin xyz="0.0638 0.0205 0.0405" rpy="0 0.9132 1.6895"/><geometry><cylinder radius="0.0026" length="0.0130"/></geometry><material name="light"/></visual>
  </link>

  <joint name="eyes_tilt" type="revolute">
    <parent link="head"/>
    <child link="eyes_tilt_frame"/>
    <origin xyz="0.054 0 0.085"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-0.523599" upper="0.523599" velocity="6.2832" effort="5"/>  <!-- -30° to 30°, 360°/s -->
  </joint>
  <link name="eyes_tilt_frame"/>

  <joint name="l_eye_pan_joint" type="revolute">
    <parent link="eyes_tilt_frame"/>
    <child link="l_eye"/>
    <origin xyz="0 0.034 0"/>
    <axis xyz="0 0 -1"/>
    <limit lower="-0.523599" upper="0.523599" velocity="6.2832" effort="5"/>  <!-- -30° to 30°, 360°/s -->
  </joint>
  <link name="l_eye">
    <visual><origin xyz="0 0 0"/><geometry><sphere radius="0.02"/></geometry><material name="eyeball"/></visual>
    <visual><origin xyz="0.0085 0 0"/><geometry><sphere radius="0.0135"/></geometry><material name="iris"/></visual>
    <visual><origin xyz="0.0143 0 0"/><geometry><sphere radius="0.0085"/></geometry><material name="pupil"/></visual>
  </link>
  <joint name="l_eye_optical_joint" type="fixed">
    <parent link="l_eye"/>
    <child link="l_eye_optical_frame"/>
    <origin xyz="0.023 0 0" rpy="-1.570796327 0 -1.570796327"/>
  </joint>
  <link name="l_eye_optical_frame"/>

  <joint name="r_eye_pan_joint" type="revolute">
    <parent link="eyes_tilt_frame"/>
    <child link="r_eye"/>
    <origin xyz="0 -0.034 0"/>
    <axis xyz="0 0 -1"/>
    <limit lower="-0.523599" upper="0.523599" velocity="6.2832" effort="5"/>  <!-- -30° to 30°, 360°/s -->
  </joint>
  <link name="r_eye">
    <visual><origin xyz="0 0 0"/><geometry><sphere radius="0.02"/></geometry><material name="eyeball"/></visual>
    <visual><origin xyz="0.0085 0 0"/><geometry><sphere radius="0.0135"/></geometry><material name="iris"/></visual>
    <visual><origin xyz="0.0143 0 0"/><geometry><sphere radius="0.0085"/></geometry><material name="pupil"/></visual>
  </link>
  <joint name="r_eye_optical_joint" type="fixed">
    <parent link="r_eye"/>
    <child link="r_eye_optical_frame"/>
    <origin xyz="0.023 0 0" rpy="-1.570796327 0 -1.570796327"/>
  </joint>
  <link name="r_eye_optical_frame"/>
</robot>
