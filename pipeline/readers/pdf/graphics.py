"""Extracts the rules, fills, dots, curves and images of a PDF page."""

import ctypes
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import pypdfium2
from pypdfium2 import raw

from pipeline.readers.pdf import pdfium_calls
from pipeline.readers.pdf.geometry import Box, PageGraphics

_MAX_RULE_THICKNESS = 3.2
_MAX_DOT_SIZE = 9
_MAX_IMAGE_BULLET_SIZE = 16
_MIN_CHECKBOX_SIZE = 6
_MAX_CHECKBOX_SIZE = 18
_MIN_PICTURE_WIDTH = 120
_MAX_PATH_SEGMENTS = 2_000  # a longer path is artwork
_MAX_SHAPES = 20_000  # a page with more shapes is a map or a plot

type _Point = tuple[float, float]


def read_page_graphics(page: pypdfium2.PdfPage, matrix: pypdfium2.PdfMatrix) -> PageGraphics:
    """Return the shapes of `page`, with their coordinates transformed by `matrix`."""
    boxes_by_kind: defaultdict[str, list[Box]] = defaultdict(list)
    handle, object_count = page.raw, raw.FPDFPage_CountObjects(page)
    objects = (pdfium_calls.get_page_object(handle, index) for index in range(object_count))
    shape_count = 0
    for kind, box in _iter_shapes(objects, matrix):
        if shape_count > _MAX_SHAPES:
            break
        shape_count += kind != "bars"  # a bar is also yielded as a rule
        if kind != "fills" or not any(
            _is_redundant_fill(fill, box) for fill in boxes_by_kind[kind][-3:]
        ):
            boxes_by_kind[kind].append(box)
    return PageGraphics(**{kind: tuple(boxes) for kind, boxes in boxes_by_kind.items()})


def _is_redundant_fill(cell_fill: Box, fill: Box) -> bool:
    """Return True if `fill` lies inside `cell_fill`. Word fills a cell and then each line in it."""
    return cell_fill.contains_center(fill) and -1 < cell_fill.width - fill.width < 24


def _iter_shapes(
    objects: Iterator[raw.FPDF_PAGEOBJECT], parent_matrix: pypdfium2.PdfMatrix
) -> Iterator[tuple[str, Box]]:
    """Yield (`PageGraphics` field name, bounding box) for each shape, including those in forms."""
    for shape in objects:
        kind = pdfium_calls.get_object_type(shape)
        if kind not in (raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_FORM):
            continue
        local_matrix = raw.FS_MATRIX()
        raw.FPDFPageObj_GetMatrix(shape, local_matrix)
        matrix = pypdfium2.PdfMatrix.from_raw(local_matrix).multiply(parent_matrix)
        if kind == raw.FPDF_PAGEOBJ_FORM:
            child_indices = range(raw.FPDFFormObj_CountObjects(shape))
            yield from _iter_shapes(
                iter([raw.FPDFFormObj_GetObject(shape, index) for index in child_indices]), matrix
            )
        elif kind == raw.FPDF_PAGEOBJ_IMAGE:
            box = Box(*matrix.on_rect(0, 0, 1, 1))
            yield "dots" if _is_dot(box, _MAX_IMAGE_BULLET_SIZE) else "images", box
            if box.height < 1.5 < box.width:  # dvips draws a fraction bar as an image mask
                yield "bars", box
            if box.width >= _MIN_PICTURE_WIDTH and not _is_artifact(shape):
                yield "pictures", box
        else:
            yield from _classify_path(shape, matrix)


def _is_artifact(shape: raw.FPDF_PAGEOBJECT) -> bool:
    """Return True if `shape` is marked as /Artifact, which a tagged PDF uses for decoration."""
    buffer, length = (ctypes.c_ushort * 16)(), ctypes.c_ulong()
    return any(
        raw.FPDFPageObjMark_GetName(
            raw.FPDFPageObj_GetMark(shape, index), buffer, ctypes.sizeof(buffer), length
        )
        and bytes(buffer)[: length.value] == "Artifact\0".encode("utf-16-le")
        for index in range(raw.FPDFPageObj_CountMarks(shape))
    )


def _classify_path(
    path: raw.FPDF_PAGEOBJECT, matrix: pypdfium2.PdfMatrix
) -> Iterator[tuple[str, Box]]:
    fill, stroke = ctypes.c_int(), ctypes.c_int()
    raw.FPDFPath_GetDrawMode(path, fill, stroke)
    is_filled = bool(fill.value) and not _has_invisible_fill(path)
    subpaths = list(_iter_subpaths(path, matrix))
    boxes = [_compute_point_bounds(points) for points, _ in subpaths]
    for index, (points, is_curved) in enumerate(subpaths):
        box = boxes[index]
        segments = list(pairwise(points))
        if _is_dot(box, _MAX_CHECKBOX_SIZE) and (role := _find_small_shape_role(points, box)):
            yield role, box
            # A filled path draws an outline as one subpath inside another.
            neighbors = boxes[max(index - 1, 0) : index + 2]
            if role == "squares" and (
                not is_filled or sum(other.contains_center(box) for other in neighbors) > 1
            ):
                yield "empty_squares", box
        if _is_dot(box, _MAX_DOT_SIZE):
            if is_filled or stroke.value:
                yield "dots", box
        elif is_curved or any(_is_diagonal(*segment) for segment in segments):
            yield "curves", box
        elif min(box.width, box.height) <= _MAX_RULE_THICKNESS:
            yield "rules", box
            if box.width > box.height and (is_filled or stroke.value):
                yield "bars", box
        else:
            if stroke.value:
                yield from (("rules", _compute_point_bounds(segment)) for segment in segments)
            if is_filled:
                yield "fills", box


def _find_small_shape_role(points: Sequence[_Point], box: Box) -> str:
    """Return "squares", "triangles", "ticks" or "" for a subpath of checkbox size."""
    steps = [(abs(x2 - x1), abs(y2 - y1)) for (x1, y1), (x2, y2) in pairwise(points)]
    side_count = sum(min(step) < 0.1 and max(step) > 0.5 * box.width for step in steps)
    if side_count >= 3:
        is_square = box.width >= _MIN_CHECKBOX_SIZE and abs(box.width - box.height) < 1
        return "squares" if is_square else ""
    if len(points) == 4 and points[0] == points[-1]:
        return "triangles"
    return "ticks" if any(min(step) > 0.5 for step in steps) else ""


def _compute_point_bounds(points: Sequence[_Point]) -> Box:
    xs, ys = zip(*points, strict=True)
    return Box(min(xs), min(ys), max(xs), max(ys))


def _is_diagonal(start: _Point, end: _Point) -> bool:
    return (
        abs(start[0] - end[0]) > _MAX_RULE_THICKNESS
        and abs(start[1] - end[1]) > _MAX_RULE_THICKNESS
    )


def _iter_subpaths(
    path: raw.FPDF_PAGEOBJECT, matrix: pypdfium2.PdfMatrix
) -> Iterator[tuple[list[_Point], bool]]:
    """Yield the points of each subpath, and whether it contains a Bézier curve."""
    x, y = ctypes.c_float(), ctypes.c_float()
    x_pointer, y_pointer = ctypes.pointer(x), ctypes.pointer(y)
    points: list[_Point] = []
    is_curved = False
    for index in range(min(raw.FPDFPath_CountSegments(path), _MAX_PATH_SEGMENTS)):
        segment = pdfium_calls.get_path_segment(path, index)
        kind = pdfium_calls.get_segment_type(segment)
        if kind == raw.FPDF_SEGMENT_MOVETO:
            if len(points) > 1:
                yield points, is_curved
            points, is_curved = [], False
        is_curved = is_curved or kind == raw.FPDF_SEGMENT_BEZIERTO
        pdfium_calls.get_segment_point(segment, x_pointer, y_pointer)
        points.append(matrix.on_point(x.value, y.value))
    if len(points) > 1:
        yield points, is_curved


def _is_dot(box: Box, max_size: float) -> bool:
    short_side, long_side = sorted((box.width, box.height))
    return short_side >= 1.5 and long_side <= min(max_size, 1.5 * short_side)


def _has_invisible_fill(path: raw.FPDF_PAGEOBJECT) -> bool:
    red, green, blue, alpha = ctypes.c_uint(), ctypes.c_uint(), ctypes.c_uint(), ctypes.c_uint()
    raw.FPDFPageObj_GetFillColor(path, red, green, blue, alpha)
    return min(red.value, green.value, blue.value) > 252 or alpha.value == 0
