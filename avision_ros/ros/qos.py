"""The QoS profiles of the nodes."""

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

# Outputs are reliable and inputs are best-effort, so both are compatible with any peer.
OUTPUT_QOS = QoSProfile(depth=5)
LATEST_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
QUEUED_QOS = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
