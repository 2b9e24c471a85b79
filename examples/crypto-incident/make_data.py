"""Write one day's files: `python make_data.py DAY [sound|empty|wrong]`. The last word is north's dictionary."""

import sys
from pathlib import Path

HEADERS = {"currencies": "code,decimals", "transactions": "id,day,code,amount,rate"}
DICTIONARIES = {"sound": ["USDT,8", "BTC,8"], "empty": [], "wrong": ["USDT,0", "BTC,0"]}
USDT, BTC = "USDT,{},0.8713", "BTC,{},55339.2"


def brands(day, dictionary="sound"):
    """Each brand, with the lines of each of its tables."""
    north = [USDT.format(4_350_000_000), BTC.format(35_600)]
    south = [USDT.format(100_000_000 + 1_000_000 * place) for place in range(72)]
    for brand, payments, state in (("north", north, dictionary), ("south", south, "sound")):
        lines = [f"{day.replace('-', '')}{place:03},{day},{payment}" for place, payment in enumerate(payments)]
        yield brand, {"currencies": DICTIONARIES[state], "transactions": lines}


if __name__ == "__main__":
    for brand, tables in brands(*sys.argv[1:]):
        for table, lines in tables.items():
            file = Path(__file__).parent / "landing" / brand / table / f"{sys.argv[1]}.csv"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("\n".join([HEADERS[table], *lines]) + "\n")
