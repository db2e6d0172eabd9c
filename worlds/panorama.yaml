# The inside of a textured sphere, for indoor-outdoor classification. Use the head icub_eye, and
# set head_sim's `panorama` to an equirectangular image. The seed rotates the sphere.
eye:
  size: 160  # finer and narrower than the paper's, which resolves the texture of leaves and walls
  field_of_view: 1.0472  # 60°

light:  # shows the image without shading
  ambient: 1
  diffuse: 0

panorama: {}

variation:
  turn: 0.6981  # 40°
