from tensorcore_audit.cli import main

main()
