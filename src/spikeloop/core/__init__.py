"""What a world is, and the closed loop that runs in one."""
