"""Patterns for cells that were meant as a number, a date or a gap, but spell none plainly.

DuckDB and Python read them alike.
"""

PLACEHOLDER = r"(?i:[-–—?.*_/ ]+|missing|unknown|nil|n\.?d\.?|tbd|#[a-z/0]+[!?])"
DECIMAL_COMMA = r"[-+]?(\d*|\d{1,3}(\.\d{3})+),\d+([eE][-+]?\d+)?"
GROUPED = "[-+]?\\d{1,3}([,.'’_ \u00a0\u202f]\\d{3}|(,\\d\\d)+,\\d{3})+([.,]\\d+)?"
ORDINAL = r"\d+(st|nd|rd|th)"

_SPACE = "[ \u00a0\u202f]*"
_DIGITS = rf"(\d*\.?\d+([eE][-+]?\d+)?|{DECIMAL_COMMA}|{GROUPED})"
_CURRENCY = "([A-Z]{0,2}[$€£¥₹₩₽]|(USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|Rs|kr)\\.? ?)"
_BEFORE = f"[-+−–(<>≤≥~='\"]*{_SPACE}{_CURRENCY}?{_SPACE}[-−]?"
_LETTERS = "a-zA-Z\u00a1-\uffff"  # and the signs beyond ASCII, such as ° and €
_UNIT = f"[%${_LETTERS}][{_LETTERS}/.^]{{0,11}}[23]?"
DRESSED_NUMBER = f"{_SPACE}{_BEFORE}{_DIGITS}{_SPACE}({_UNIT})?[-+*)'\"]?"

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAYS = (
    r"\d{1,4}[-./]\d\d?[-./]\d{1,4}",
    rf"\d\d?[-. ]+{_MONTH}[-., ]+\d{{2,4}}",
    rf"{_MONTH}\.? \d\d?,? \d{{4}}",
)
LOCAL_DATE = rf"({'|'.join(_DAYS)})(,? \d\d?:\d\d.*)?"
