"""A world from a MuJoCo model file. `world.py` and `state.py` can be imported without MuJoCo."""
