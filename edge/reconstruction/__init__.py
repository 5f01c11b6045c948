"""What the pictures say of the poses: features, and the motion between frames."""
