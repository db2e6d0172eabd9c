# The ten objects of Jafari and Jarvis's table-top paper, in a different layout for each seed.
# Lengths are in metres, angles in radians and colours RGB from 0 to 1; z is up from the floor.
head:
  position: [0, 0, 1.03]
  look_at: [0.5, 0, 0.75]

light:
  direction: [-0.45, 0.4, 0.8]  # towards the light source

table:
  centre: [0.64, 0]
  size: [1.0, 1.6]
  height: 0.75
  colour: [0.4, 0.52, 0.62]

scatter:  # the region for objects without a position
  x: [0.33, 0.74]
  y: [-0.42, 0.42]
  gap: 0.025

objects:
  - shape: banana
  - shape: cucumber
  - shape: egg
  - shape: kiwi
  - shape: eggplant
  - shape: capsicum
  - shape: mug
  - shape: plate
  - shape: spoon
  - shape: knife
