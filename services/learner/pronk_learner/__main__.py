from pronk_learner.main import main

main()
