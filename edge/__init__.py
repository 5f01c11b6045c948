"""What runs on the unit: frames, telemetry, geometry, inference, mapping and the log."""
