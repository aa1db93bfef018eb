from evalfleet.cli import main

raise SystemExit(main())
