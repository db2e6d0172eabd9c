# The whole suite on a real ROS install, by the colcon route of docs/install.md.
name: ROS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.distribution }}, ${{ matrix.numpy }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        distribution: [jazzy, kilted]
        numpy: ["numpy<2", "numpy>=2"]
        pytest: ["pytest<8"] # their launch_pytest fails on 8.4 and later
        include:
          - distribution: lyrical # Python 3.14, for which NumPy 1 has no build
            numpy: "numpy>=2"
            pytest: pytest
    container:
      image: ros:${{ matrix.distribution }}-ros-base
      options: --init --shm-size=2g # Docker's own 64 MB holds the frames of only one node
    defaults:
      run:
        shell: bash
    env:
      DEBIAN_FRONTEND: noninteractive
      NUMPY: ${{ matrix.numpy }}
      PYTEST: ${{ matrix.pytest }}
      PIP_NO_CACHE_DIR: "1"
    steps:
      - uses: actions/checkout@v4
        with:
          path: src/avision_ros

      - name: Install what rosdep supplies
        run: |
          apt-get update
          rosdep update --rosdistro "$ROS_DISTRO"
          rosdep install --from-paths src src/avision_ros/interfaces --ignore-src -y

      # torch's build for CPUs spares the runner's disk.
      - name: Install the rest in a venv
        run: |
          python3 -m venv --system-site-packages .venv
          .venv/bin/pip install --no-deps torch torchvision --index-url https://download.pytorch.org/whl/cpu
          .venv/bin/pip install "src/avision_ros[sim,networks,cluster,dev]" "$NUMPY" "setuptools<80" "$PYTEST"

      # Ubuntu's own Chromium is a snap, which cannot run in a container.
      - name: Install a browser for the dashboard's tests
        run: |
          .venv/bin/playwright install --with-deps --no-shell chromium
          ln -s "$(find ~/.cache/ms-playwright -type f -name chrome)" /usr/local/bin/chromium
          chromium --version

      - name: Build
        run: |
          # shellcheck source=/dev/null
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          .venv/bin/python -m colcon build --base-paths src src/avision_ros/interfaces

      # With ROS_DISTRO set, as it is in these images, test/launch fails instead of skipping.
      - name: Test
        run: |
          source install/setup.bash
          source .venv/bin/activate
          ros2 run avision_ros avision doctor
          python -c "import avision_ros_interfaces.action"  # or their tests would skip
          cd src/avision_ros
          python -m pytest
