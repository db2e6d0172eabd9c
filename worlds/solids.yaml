# Lanihun et al.'s 3D objects: one solid on a table in the dark, 34 cm from the eye. Use the head
# icub_eye. The seed selects the solid (seed modulo 4), its scale and its yaw.
head:
  position: [0, 0.034, 0.79]

eye:
  size: 100
  field_of_view: 1.6755  # 96°

light:
  direction: [-0.6, 0.4, 0.7]
  ambient: 0.4
  diffuse: 0.6
  shadow: 0

room:
  wall_colour: [0, 0, 0]
  floor_colour: [0, 0, 0]

table:
  centre: [0.42, 0]
  size: [0.5, 0.7]
  height: 0.75
  colour: [0.55, 0.75, 0.85]

variation:
  scale: 0.15
  turn: 0.1745  # 10°

objects:
  - {shape: sphere, position: [0.365, 0]}
  - {shape: cube, position: [0.365, 0]}
  - {shape: cone, position: [0.365, 0]}
  - {shape: torus, position: [0.365, 0]}
