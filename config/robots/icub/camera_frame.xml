<!-- Goes inside the <robot> element of a model from icub-models that has no eyes. It places the left
     camera with the eyes straight ahead, at the centre of that eye in iCubGazeboV2_5_visuomanip. -->
<joint name="l_eye_optical_joint" type="fixed">
  <parent link="head"/>
  <child link="l_eye_optical_frame"/>
  <origin xyz="0.034 0.105 0.045" rpy="0 0 3.141593"/>
</joint>
<link name="l_eye_optical_frame"/>
