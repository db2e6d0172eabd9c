"""Reusable node inputs and outputs: images, depth, joints, TF and detections."""
