# python -m delaybench.adapters.ros2 --ros-args --params-file params.yaml
delaybench:
  ros__parameters:
    policy: ws://127.0.0.1:8000  # or module:name
    prompt: put the cube in the bowl
    rate_hz: 30.0  # of the policy's rows
    control_hz: 100.0  # of the commands

    # In the policy's order. Replace these names and limits with your arm's.
    joints: [shoulder_pan, shoulder_lift, elbow, wrist_1, wrist_2, wrist_3, gripper]
    low: [-3.1, -3.1, -2.8, -3.1, -3.1, -3.1, 0.0]
    high: [3.1, 0.0, 2.8, 3.1, 3.1, 3.1, 0.8]
    max_speed: [0.5, 0.5, 0.5, 1.0, 1.0, 1.0, .inf]
    grippers: [gripper]

    state_topics: [/joint_states]
    cameras:  # the policy's name for each, and its topic
      cam_high: /camera/color/image_raw

    controllers:  # by their names in ros2_control
      joint_trajectory_controller:
        type: trajectory
        joints: [shoulder_pan, shoulder_lift, elbow, wrist_1, wrist_2, wrist_3]
      gripper_controller:
        type: forward_position
        joints: [gripper]
