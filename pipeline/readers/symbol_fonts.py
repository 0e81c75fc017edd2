"""Decodes text that is set in Symbol, Wingdings or Webdings."""

from collections.abc import Mapping

UNKNOWN_SYMBOL = "\ufffd"  # removed by normalization

# Symbol fonts draw their own glyphs for the codes 0x21 to 0xFF, which Word also stores as U+F021
# to U+F0FF. The dingbat tables have only the bullets, boxes, ticks, arrows and faces.
_SYMBOL_FONT_GLYPHS = {
    **dict(
        enumerate(
            "!∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾"
            "αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}∼",
            0x21,
        )
    ),
    **dict(
        enumerate("€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑", 0xA0)
    ),
    0xF1: "⟩",
    0xF2: "∫",
}
_GLYPHS_BY_FONT: dict[str, Mapping[int, str | int]] = {
    "symbol": _SYMBOL_FONT_GLYPHS,
    "wingdings": str.maketrans(
        "(*CDJKLlnopqruvwx\x9f§¨«Øßàáâçèéêðûüýþ", "☎✉👍👎☺😐☹●■☐□❑❒◆❖◆☒•▪☐★➢←→↑↓←→↑↓⇨✗✓☒☑"
    ),
    "wingdings 2": str.maketrans("OPQRST£\x97", "✗✓☒☑☒☒☐•"),
    "wingdings 3": {},
    "webdings": str.maketrans("acr", "✓☐✗"),
}


def decode_symbol_font(text: str, font: str) -> str:
    """Return the characters that `font` draws for `text`; `UNKNOWN_SYMBOL` for an unmapped code."""
    glyphs = _GLYPHS_BY_FONT.get(font.lower())
    if glyphs is None:
        return text

    def decode_character(character: str) -> str:
        code = ord(character) - 0xF000 * ("\uf020" <= character <= "\uf0ff")
        if code > 0xFF or character.isspace():
            return character
        glyph = glyphs.get(code, " " if code == 0x20 else UNKNOWN_SYMBOL)
        return chr(glyph) if isinstance(glyph, int) else glyph

    return "".join(map(decode_character, text))
