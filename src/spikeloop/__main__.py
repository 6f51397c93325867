from spikeloop.cli.main import main

raise SystemExit(main())
