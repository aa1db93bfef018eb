from evalfleet_task.cli import main

raise SystemExit(main())
