# For ros2_control. The name head_controller gives the topic head_controller/joint_trajectory.
/**/controller_manager:
  ros__parameters:
    update_rate: 100
    joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    head_controller:
      type: joint_trajectory_controller/JointTrajectoryController

/**/head_controller:
  ros__parameters:
    joints: [pan, tilt]  # exactly those of the saccade node
    command_interfaces: [position]
    state_interfaces: [position]
    # Pursuit replaces the trajectory many times a second. Starting each from the measured position
    # would pull a lagging servo back every time.
    interpolate_from_desired_state: true
