"""Numbers to and from text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vae_tf.schema.description import Spelling

_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}([{group}]\d{{3}})+([{decimal}]\d*)?$"
# (12.50) and 12.50-
_ACCOUNTING_NEGATIVE = r"^(?:\(([\d.,' ]+)\)|([\d.,' ]+)-)$"
_PROBED_CELLS = 200
_SPACE_GROUPS = " '\N{RIGHT SINGLE QUOTATION MARK}"


def parse(text: pa.Array, spelling: Spelling) -> np.ndarray:
    """float64, with NaN for a null and for whatever is no number in this spelling."""
    if (plain := parse_plain(text, spelling)) is not None:
        return plain
    text = bare(text, spelling)
    groups = _SPACE_GROUPS + (",.".replace(spelling.decimal, "") if spelling.grouped else "")
    is_grouped = pc.match_substring_regex(
        text, _GROUPED.format(group=groups, decimal=spelling.decimal)
    )
    if pc.any(is_grouped).as_py():
        text = pc.if_else(is_grouped, pc.replace_substring_regex(text, f"[{groups}]", ""), text)
    text = pc.replace_substring(text, spelling.decimal, ".")
    numbers = pc.if_else(pc.match_substring_regex(text, _PLAIN), text, None)
    return numbers.cast(pa.float64()).to_numpy(zero_copy_only=False)


def parse_plain(text: pa.Array, spelling: Spelling) -> np.ndarray | None:
    """The fast way, if every cell is null or a number as programs write them."""
    if text.type != pa.string() or (spelling.decimal == "," and spelling.grouped):
        return None
    try:
        # Arrow goes on after a failure, and slowly, so a few cells are tried first.
        text[:_PROBED_CELLS].cast(pa.float64())
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def bare(text: pa.Array, spelling: Spelling) -> pa.Array:
    """Without the column's sign, with ASCII digits, and with a leading minus for negatives."""
    for sign in (spelling.prefix.strip(), spelling.suffix.strip()):
        if sign:
            text = pc.utf8_trim_whitespace(pc.replace_substring(text, sign, ""))
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\N{MINUS SIGN}", "-")
    if pc.any(pc.or_(pc.ends_with(text, ")"), pc.ends_with(text, "-"))).as_py():
        text = pc.replace_substring_regex(text, _ACCOUNTING_NEGATIVE, r"-\1\2")
    return text


def spell(value: float, decimals: int | None, spelling: Spelling) -> str:
    """Without thousands marks, which every reader accepts."""
    rounded = value if decimals is None else round(value, max(decimals, 0))
    digits = np.format_float_positional(rounded + 0.0, trim="-")
    return spelling.prefix + digits.replace(".", spelling.decimal) + spelling.suffix
