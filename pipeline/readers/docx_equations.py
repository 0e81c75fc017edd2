"""Converts the equations of a DOCX file to text."""

from lxml.etree import _Element as Element

from pipeline.readers.docx_content import HIDING_PROPERTIES, SKIPPED_TAGS, get_local_name
from pipeline.readers.docx_styles import get_property, is_toggle_on
from pipeline.readers.math_notation import (
    format_fraction,
    format_operand,
    format_root,
    format_scripts,
    join_math_terms,
)


def format_equation(element: Element | None) -> str:
    """Return the Office Math `element` in linear notation."""
    if element is None or (name := get_local_name(element)) in SKIPPED_TAGS:
        return ""

    def format_argument(tag: str) -> str:
        return format_equation(element.find(f"{{*}}{tag}"))

    def get_setting(tag: str, default: str) -> str:
        setting = element.find(f"{{*}}{name}Pr/{{*}}{tag}")
        return default if setting is None else "".join(map(str, setting.values()))

    match name:
        case "r":
            flags = (get_property(element, f"rPr/{flag}") for flag in HIDING_PROPERTIES)
            is_hidden = any(map(is_toggle_on, flags))
            return "" if is_hidden else "".join(text.text or "" for text in element.iter("{*}t"))
        case "f":
            return format_fraction(format_argument("num"), format_argument("den"))
        case "sSup" | "sSub" | "sSubSup":
            return format_scripts(*map(format_argument, ("e", "sub", "sup")))
        case "sPre":
            return format_scripts("", *map(format_argument, ("sub", "sup"))) + format_argument("e")
        case "limLow":
            return format_scripts(format_argument("e"), format_argument("lim"), "")
        case "limUpp":
            return format_scripts(format_argument("e"), "", format_argument("lim"))
        case "rad":
            return format_root(format_argument("e"), format_argument("deg"))
        case "nary":
            operator = format_scripts(
                get_setting("chr", "∫"), *map(format_argument, ("sub", "sup"))
            )
            return f"{operator} {format_operand(format_argument('e'))}"
        case "func":
            return f"{format_argument('fName')} {format_argument('e')}"
        case "acc" | "bar":
            return format_argument("e") + get_setting(
                "chr", "\u0302" if name == "acc" else "\u0305"
            )
        case "d":
            terms = get_setting("sepChr", "|").join(map(format_equation, element.findall("{*}e")))
            return get_setting("begChr", "(") + terms + get_setting("endChr", ")")
        case "m" | "eqArr" | "mr" | "oMathPara":
            return (", " if name == "mr" else "; ").join(
                filter(None, map(format_equation, element))
            )
        case _:
            return join_math_terms(map(format_equation, element))
