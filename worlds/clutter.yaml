# The ten objects of `table` among unlabelled distractors. The seed selects the layout, the
# distractors and the textures of the table, floor and walls.
head:
  position: [0, 0, 1.15]
  look_at: [0.62, 0, 0.75]

table:
  centre: [0.68, 0]
  size: [0.8, 1.6]
  height: 0.75

scatter:
  x: [0.34, 1.0]
  y: [-0.7, 0.7]
  gap: 0.012

clutter:
  distractors: 16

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
