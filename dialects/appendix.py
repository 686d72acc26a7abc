"""The end of an IR text, which holds the long strings and the blobs that operations refer to.

    {-#
      @conv = "model/conv/Relu;model/conv/Bias"
        "Add"
      blob 1bcfefe5a4db5fc0 = "kQgAAPEFAADrBwAA"
    #-}

Adjacent strings are joined. It is read before the operations, and without xDSL's lexer.
"""

import base64
import re
from typing import NamedTuple

from ..support.errors import NpucError
from .blobs import Blob
from .syntax import decode_blob, quote

OPENING, _CLOSING = "\n{-#\n", "#-}"
_BLANK = r"(?:\s|//.*+)*+"
_ENTRY = re.compile(rf'{_BLANK}(?:@([\w.]+)|blob (\w+)) =((?:\s*"[^"\n]*+")++)')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2})")
_END = re.compile(rf"{_BLANK}{_CLOSING}{_BLANK}\Z")


class Appendix(NamedTuple):
    texts: dict[str, str]
    """By symbol."""
    blobs: dict[str, Blob]
    """By digest."""


class AppendixError(NpucError):
    def __init__(self, position: int, message: str) -> None:
        super().__init__(message)
        self.position = position


def format_appendix(appendix: Appendix, width: int) -> str:
    entries = [(f"@{symbol}", quote(text)[1:-1]) for symbol, text in appendix.texts.items()]
    entries += [(f"blob {x}", base64.b64encode(b.data).decode()) for x, b in appendix.blobs.items()]
    lines: list[str] = []
    for key, text in entries:
        piece = f".{{1,{width - len(key) - 7}}}"  # Fused layers' names are cut at a semicolon.
        pieces = re.findall(f"{piece}(?:;|$)|{piece}" if ";" in text else piece, text)
        lines.append(f'  {key} = "' + '"\n    "'.join(pieces) + '"')
    return OPENING + "\n".join([*lines, _CLOSING, ""]) if lines else ""


def parse_appendix(text: str, position: int) -> Appendix:
    """Read the entries from `position` to the end of the text."""
    appendix = Appendix({}, {})
    while entry := _ENTRY.match(text, position):
        symbol, digest, content = entry[1], entry[2], "".join(entry[3].split('"')[1::2])
        if symbol in appendix.texts:
            raise AppendixError(entry.start(1), f"@{symbol} is defined twice")
        if symbol:
            data = _ESCAPE.sub(lambda x: bytes([int(x[1], 16)]), content.encode(errors="replace"))
            appendix.texts[symbol] = data.decode(errors="replace")
        else:
            try:
                appendix.blobs[digest] = decode_blob(digest, content)
            except NpucError as error:
                raise AppendixError(entry.start(2), str(error)) from None
        position = entry.end()
    if not _END.match(text, position):
        raise AppendixError(
            len(text) - len(text[position:].lstrip()),
            f'expected `@NAME = "TEXT"`, `blob DIGEST = "BASE64"` or a last `{_CLOSING}`',
        )
    return appendix
