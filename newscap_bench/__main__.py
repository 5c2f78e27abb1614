"""`python -m newscap_bench`, for launchers such as torchrun that take a module."""

from newscap_bench.cli import main

if __name__ == "__main__":
    main()
