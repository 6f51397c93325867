"""Peak memory of `spikeloop train` against the number of updates: python benchmarks/memory.py"""

from measure import measure_training

UPDATES = 300, 3000

if __name__ == "__main__":
    print(f"| world | {UPDATES[0]} updates | {UPDATES[1]} updates | ratio |\n| --- | --- | --- | --- |")
    for world in ("drone", "racer"):
        short, long = (measure_training(world, "--updates", str(count))["peak_gb"] for count in UPDATES)
        print(f"| {world} | {short:.2f} GB | {long:.2f} GB | {long / short:.2f} |", flush=True)
