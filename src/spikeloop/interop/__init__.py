"""Other tools and machines: C, NIR, event files and simulators."""
