from pronk_weights.main import main

main()
