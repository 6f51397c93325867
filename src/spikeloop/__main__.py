from spikeloop.cli.main import run_process

raise SystemExit(run_process())
