from evalfleet.commands.cli import main

raise SystemExit(main())
