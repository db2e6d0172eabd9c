"""The simulated world: its scene, rendering, sensors, servos, mobile base and arm."""
