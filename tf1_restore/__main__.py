from tf1_restore.cli.main import main

raise SystemExit(main())
