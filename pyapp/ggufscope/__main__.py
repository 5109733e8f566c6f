from ggufscope.cli.main import main

main()
