"""`python -m feedline`, the same as the command `feedline`."""

from feedline.cli._app import main

if __name__ == "__main__":
    main()
