"""What the studies show of each world's trials."""

COLUMNS = {
    "drone": {
        "arrived": ("standard.arrived", "{:.1%}"),
        "median time (s)": ("standard.median_time_s", "{:.2f}"),
        "final distance (m)": ("standard.median_final_distance_m", "{:.4f}"),
        "`thrown` time (s)": ("thrown.median_time_s", "{:.2f}"),
        "chatter": ("standard.chatter", "{:.1%}"),
    },
    "racer": {
        "laps": ("standard.finished", "{:.0f}"),
        "pace": ("standard.median_pace", "{:.3f}"),
        "`hard` laps": ("hard.finished", "{:.0f}"),
        "`hard` off the road": ("hard.off_road", "{:.2%}"),
        "chatter": ("standard.chatter", "{:.1%}"),
    },
}
SPIKES = {"spikes a step": ("standard.spikes_per_step", "{:.0f}")}
