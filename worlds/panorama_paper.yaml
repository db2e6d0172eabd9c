# The world `panorama` with the camera of Lanihun et al.
eye:
  size: 100
  field_of_view: 1.6755  # 96°

light:  # shows the image without shading
  ambient: 1
  diffuse: 0

panorama: {}

variation:
  turn: 0.6981  # 40°
