"""Camera model, kinematics, camera pose estimation and saccade control."""
