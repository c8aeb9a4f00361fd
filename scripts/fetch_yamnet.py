"""This is another name for fetch_small_models.py, which scripts may still call."""

from fetch_small_models import main

if __name__ == "__main__":
    main()
