"""Tells sed scripts that only transform text from those that may read, write or run something."""

import re


def _pattern(delimiter: str) -> str:
    """Versions of sed disagree about a delimiter inside brackets, so that is left out."""
    return rf"(?:(?!{delimiter})(?:[^\\\[\n]|\\.|\[\^?+\]?+(?:\[:\w+:\]|(?!{delimiter})[^\[\]\n])*+\]))*+{delimiter}"


_ADDRESS = rf"(?:[+~]?\d+(?:~\d+)?|\$|/{_pattern('/')}I?)"
_STEP = re.compile(
    rf"[\s;]*+(?:{_ADDRESS}(?:,{_ADDRESS})?)? *+!? *+(?:\{{|(?:[pPdDqnNgGhHxl=}}]"
    rf"|s(?P<d>[/|#,@:!]){_pattern('(?P=d)')}(?:(?!(?P=d))[^\\\n]|\\.)*+(?P=d)[gpiI\d]*+) *+(?=[;}}\n]|\Z))[\s;]*+"
)


def is_plain_sed(script: str) -> bool:
    """Whether a script only selects, prints and substitutes: none of `r`, `w` and `e`."""
    position = 0
    while position < len(script) and (step := _STEP.match(script, position)):
        position = step.end()
    return position == len(script)
