from railkern.cli import main

raise SystemExit(main())
