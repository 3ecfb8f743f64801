from streamgda.cli import main

main()
