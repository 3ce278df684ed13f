from distributed_td.cli.main import program

raise SystemExit(program())
