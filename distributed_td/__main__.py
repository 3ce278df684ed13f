from distributed_td.cli.main import main

raise SystemExit(main())
