"""Text from users' files must not steer the terminal."""

import re

# Control characters but for the tab and the line feed, what turns the direction of text, and halves of characters.
_STEERING = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _STEERING.sub(lambda sign: ascii(sign[0])[1:-1], text)
