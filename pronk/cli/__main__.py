from pronk.cli.app import main

main()
