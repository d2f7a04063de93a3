from pt2tui.commands.main import main

main()
