"""Gets JSON numbers through DuckDB's parser as they were written.

The parser turns a fraction into a double, but keeps the text of a number that is too large for one. So a number
that would lose digits is given a huge exponent, which is taken out again afterwards, also from any string it got into.
"""

_END = r"[\s,\]}]"
_MARK = "e9999990417"
_EXPONENTS = ("e-", "e+", "E-", "E+", "e", "E")

# These are kept apart because a pattern that starts with a point is found ten times as fast.
PADDED = rf"\.\d+0{_END}"
_FRACTIONS = "|".join(rf"\d{{{whole},}}\.\d{{{max(15 - whole, 1)},}}" for whole in range(1, 15))
LONG = rf"[:,\[]\s*-?(?:{_FRACTIONS}|[\d.]{{16,}}[eE][-+]?\d+){_END}"


def shielded(text: str, has_long: bool) -> str:
    """JSON text with PADDED numbers marked, and LONG ones if there are any."""
    if not has_long:
        return _marked(text, r"\.\d+0", "", 0)
    fractions = exponents = _marked(text, r"\.\d+0|\.\d{8,}|\d{8}\.\d+", "", 0)
    for number, sign in enumerate(_EXPONENTS, 1):
        exponents = _marked(exponents, r"[\d.]{15}\d", sign, number)
    return rf"CASE WHEN regexp_matches({text}, '[\d.]{{16}}[eE]') THEN {exponents} ELSE {fractions} END"


def _marked(text: str, digits: str, sign: str, number: int) -> str:
    rest = rf"{sign.replace('+', '[+]')}(\d{{1,3}}{_END})" if sign else f"({_END})"
    return rf"regexp_replace({text}, '({digits}){rest}', '\1{_MARK}{number}\2', 'g')"


def restored(token: str, has_long: bool) -> str:
    unmarked = token
    for number, sign in enumerate(("", *_EXPONENTS) if has_long else ("",)):
        unmarked = f"replace({unmarked}, '{_MARK}{number}', '{sign}')"
    return f"CASE WHEN contains({token}, '{_MARK}') THEN {unmarked} ELSE {token} END"
