from pronk_actor.main import main

main()
