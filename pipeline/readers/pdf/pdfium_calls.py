"""Faster bindings of the PDFium functions that run for every word or shape.

pypdfium2's bindings check each argument's type and release the GIL, which takes longer than these
functions do. Callers must therefore pass only `int` values and ctypes pointers.
"""

import ctypes
from typing import Any

from pypdfium2 import raw


def _bind_unchecked(function: Any) -> Any:
    return ctypes.cast(function, ctypes.PYFUNCTYPE(function.restype))


get_char_origin = _bind_unchecked(raw.FPDFText_GetCharOrigin)
get_char_box = _bind_unchecked(raw.FPDFText_GetLooseCharBox)
get_text_object = _bind_unchecked(raw.FPDFText_GetTextObject)
get_text_matrix = _bind_unchecked(raw.FPDFText_GetMatrix)
get_font_size = _bind_unchecked(raw.FPDFText_GetFontSize)
get_text_color = _bind_unchecked(raw.FPDFText_GetFillColor)
has_unicode_map_error = _bind_unchecked(raw.FPDFText_HasUnicodeMapError)
get_font = _bind_unchecked(raw.FPDFTextObj_GetFont)
get_render_mode = _bind_unchecked(raw.FPDFTextObj_GetTextRenderMode)
get_page_object = _bind_unchecked(raw.FPDFPage_GetObject)
get_object_type = _bind_unchecked(raw.FPDFPageObj_GetType)
get_path_segment = _bind_unchecked(raw.FPDFPath_GetPathSegment)
get_segment_type = _bind_unchecked(raw.FPDFPathSegment_GetType)
get_segment_point = _bind_unchecked(raw.FPDFPathSegment_GetPoint)
