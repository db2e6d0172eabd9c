"""Package metadata, read by both pip and colcon."""

from pathlib import Path

from setuptools import find_packages, setup

PACKAGE = "avision_ros"
NODES = [
    "attention",
    "camera",
    "dashboard",
    "features",
    "frame_anchor",
    "gaze_controller",
    "head_sim",
    "recogniser",
    "recorder",
    "retina",
    "retina_classifier",
    "retina_receiver",
    "saccade",
    "scene_memory",
    "tabletop_classifier",
]
MESSAGES = ["diagnostic", "geometry", "nav", "sensor", "std", "trajectory", "visualization"]


def list_shared_files(*directories: str) -> list[tuple[str, list[str]]]:
    """Map each file below `directories` to the same relative path under share/."""
    files = (path for directory in directories for path in sorted(Path(directory).rglob("*")))
    return [
        (f"share/{PACKAGE}/{path.parent.as_posix()}", [path.as_posix()])
        for path in files
        if path.is_file() and "__pycache__" not in path.parts
    ]


setup(
    name=PACKAGE,
    version="0.2.0",
    description="Active vision for ROS 2 on a CPU",
    license="Apache-2.0",
    python_requires=">=3.12",
    packages=find_packages(include=[f"{PACKAGE}*"]),
    package_data={"": ["py.typed", "models/*.npz", "page/*", "tessellations/*.npz"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml"]),
        *list_shared_files("launch", "config", "urdf", "worlds"),
    ],
    # The lower bounds admit Jazzy's NumPy and OpenCV. They shut out Ubuntu 24.04's Matplotlib,
    # Numba and SciPy, which pip would otherwise keep, and which crash beside NumPy 2.
    install_requires=[
        "av>=19",
        "backports.zstd; python_version<'3.14'",
        "cma>=3.3",
        "cryptography>=42",
        "filelock>=3.13",
        "lz4>=4",
        "matplotlib>=3.8.4",
        "mcap>=1.7",
        "numba>=0.60",
        "numpy>=1.26",
        "opencv-contrib-python-headless>=4.6",
        "pillow>=10.1",
        "pillow-heif>=1.1",
        "psutil>=5.9",
        "pycocotools>=2.0.8",
        "pydantic>=2.5",
        "pyyaml>=6",
        "rosbags>=0.11",
        "scikit-learn>=1.6",
        "scipy>=1.13",
        "threadpoolctl>=3.1",
        "tornado>=6.4",
        "tqdm>=4.66",
    ],
    extras_require={
        "sim": ["pybullet>=3.2.6", "trimesh>=4.6"],
        "networks": [
            "huggingface-hub>=0.24",
            "onnx>=1.16",
            "onnxruntime>=1.18",
            "safetensors>=0.4",
            "timm>=1",
            "torch>=2.6",
            "torchvision",
            "transformers>=5",
        ],
        "cluster": ["distributed>=2024.1"],
        # Jazzy, for a machine with no ROS. Never install these over a real one.
        "ros": [
            "ros-rclpy[fastrtps]==7.1.6",
            "ros-std-srvs==5.3.6",
            *(f"ros-{name}-msgs==5.3.6" for name in MESSAGES),
        ],
        "dev": [
            "griffelib>=2",
            "hypothesis",
            "import-linter",
            "markdown-it-py",
            "mypy",
            "onnxscript",
            "pip",  # test/install runs it
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "setuptools>=70.1",  # builds a wheel by itself, as test/install does
            "types-PyYAML",
            "types-psutil",
            "types-tqdm",
        ],
    },
    entry_points={
        "console_scripts": [
            f"avision = {PACKAGE}.cli.main:main",
            f"avision_plan = {PACKAGE}.ros.launch_graph.json_export:main",
            *(f"{node} = {PACKAGE}.ros.launch_graph.executable:main" for node in NODES),
        ]
    },
)
