"""The process that the `loadstone` command starts."""

import gc
import io
import sys


def main() -> None:
    # Imports make many objects and little garbage. Looking through them, then and at exit, is a quarter of a short run.
    gc.set_threshold(1_000_000)
    try:
        from loadstone import cli
    except KeyboardInterrupt:
        sys.exit(130)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        cli.main(prog_name="loadstone")
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
