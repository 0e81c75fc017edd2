import datetime
import io
from pathlib import Path

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.chart import BarChart
from openpyxl.styles import Font

from pipeline.readers import errors
from pipeline.readers.errors import ReadErrorCause, UnreadableDocument
from pipeline.readers.read import read_document

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "misread"
FEE_ROWS = [["Room", "Fee", "Seats"], ["Hall", "£40", "90"], ["Studio", "£15", "12"]]
FEE_LINES = ["Room: Hall; Fee: £40; Seats: 90", "Room: Studio; Fee: £15; Seats: 12"]


def read_fixture(name):
    return read_document((FIXTURE_DIRECTORY / name).read_bytes(), name)


def create_sheet(rows):
    sheet = openpyxl.Workbook().active
    for row in rows:
        sheet.append(row)
    return sheet


def read_sheet(sheet):
    buffer = io.BytesIO()
    sheet.parent.save(buffer)
    return read_document(buffer.getvalue(), "book.xlsx")


def list_lines(document):
    return document.text.split("\n\n")


@pytest.fixture(params=["csv", "xlsx"])
def read_rows(request):
    if request.param == "xlsx":
        return lambda rows: read_sheet(create_sheet(rows))
    return lambda rows: read_document("\n".join(map(",".join, rows)).encode(), "book.csv")


def test_workbook_has_its_title_notes_and_values_as_shown():
    document = read_fixture("17-workbook.xlsx")
    assert document.title == "Member discounts at Quarrendon Garden Centre"
    assert list_lines(document)[1:] == [
        "Show your card at the till before you pay. "
        "A discount cannot be used together with any other offer.",
        "Department: Seeds and bulbs; Discount: 15.0%; Ends on: 31 March 2027; Least spend: £5.00",
        "Department: Hand tools; Discount: 7.5%; Ends on: 30 June 2027; Least spend: £20.00",
        "Department: Garden furniture; Discount: 20.0%; Ends on: 15 September 2027; "
        "Least spend: £150.00",
        "Gift cards and food from the cafe are always sold at the full price.",
    ]


def test_semicolon_csv_has_a_title_above_its_header():
    document = read_fixture("17-semicolon.csv")
    assert document.title == "Opening hours of the Marrowby recycling centres"
    assert list_lines(document)[2] == (
        "Centre: Canal Road; Open on: Saturday and Sunday; Hours: 09:00-13:00; "
        "Notes: Paint is accepted; gas bottles are not."
    )


def test_comma_csv_names_its_columns_after_a_blank_line():
    first_line, _, last_line = list_lines(read_fixture("17-comma.csv"))
    assert first_line.startswith("Item: Novels; Loan period: 21 days; Daily fine: $0.20; Notes: ")
    assert "twice, unless" in first_line
    assert last_line.startswith("Item: Maps; Loan period: 3 days")


@pytest.mark.parametrize("separator", [", ", "; ", "\t"])
def test_separator_does_not_change_the_csv_text(separator):
    rows = [["Room name", "Opens at", "Key holder"], ["Main hall", "9 am", "Front desk"]]
    document = read_document("\n".join(map(separator.join, rows)).encode(), "a.csv")
    assert document.text == "Room name: Main hall; Opens at: 9 am; Key holder: Front desk"


def test_units_row_is_part_of_the_header(read_rows):
    document = read_rows([["Parcel", "Weight", "Price"], ["", "kg", "£"], ["Small", "2", "4"]])
    assert document.text == "Parcel: Small; Weight, kg: 2; Price, £: 4"


def test_group_header_is_joined_with_the_labels_below_it():
    sheet = create_sheet([["Details", "Hire"], *FEE_ROWS])
    sheet.merge_cells("B1:C1")
    assert (
        list_lines(read_sheet(sheet))[0] == "Details, Room: Hall; Hire, Fee: £40; Hire, Seats: 90"
    )


def test_stacked_tables_keep_their_own_headers(read_rows):
    rows = [*FEE_ROWS, [], ["Equipment"], ["Item", "Deposit", "Days"], ["Urn", "£5", "2"]]
    document = read_rows(rows)
    assert list_lines(document) == [*FEE_LINES, "Equipment", "Item: Urn; Deposit: £5; Days: 2"]


def test_row_without_numbers_after_a_gap_is_not_a_header(read_rows):
    document = read_rows([*FEE_ROWS, [], ["Garden", "Free", "n/a"], ["Loft", "£9", "6"]])
    assert list_lines(document)[-1] == "Room: Loft; Fee: £9; Seats: 6"


def test_adjacent_tables_are_read_one_after_the_other(read_rows):
    rows = [["Room", "Fee", "", "Item", "Fee"], ["Hall", "£40", "", "Urn", "£5"]]
    assert list_lines(read_rows(rows)) == ["Room: Hall; Fee: £40", "Item: Urn; Fee: £5"]


def test_labelled_value_above_the_header_is_text(read_rows):
    document = read_rows([["Valid from:", "May 2027"], *FEE_ROWS])
    assert list_lines(document) == ["Valid from: May 2027", *FEE_LINES]


def test_group_label_heads_the_rows_below_it(read_rows):
    document = read_rows([*FEE_ROWS, [], ["Weekends"], ["Hall", "£60", "90"]])
    assert document.blocks[-1].section == ("Weekends",)
    assert list_lines(document)[-1] == "Room: Hall; Fee: £60; Seats: 90"


def test_hidden_sheets_rows_and_columns_are_left_out():
    sheet = create_sheet([[row[0], "Cost", "Margin", *row[1:]] for row in FEE_ROWS])
    sheet.append(["Vault", "1", "=1/0", "£3", "4"])
    sheet.row_dimensions[4].hidden = True
    sheet.column_dimensions.group("B", "C", hidden=True)
    hidden_sheet = sheet.parent.create_sheet("Salaries")
    hidden_sheet.append(["The director earns a lot."])
    hidden_sheet.sheet_state = "veryHidden"
    document = read_sheet(sheet)
    assert (list_lines(document), document.warnings) == (FEE_LINES, ())


def test_each_named_sheet_is_a_section():
    sheet = create_sheet(FEE_ROWS)
    sheet.title = "Members"
    sheet.parent.copy_worksheet(sheet).title = "Visitors"
    assert read_sheet(sheet).blocks[-1].section == ("Visitors",)


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (1234.5, "[$€-x-euro2] #,##0.00", "€ 1,234.50"),
        (-20, '_-"£"* #,##0.00_-;\\-"£"* #,##0.00_-', "-£20.00"),
        (12500, '#,##0.0,"k"', "12.5k"),
        (1.25, "# ?/?", "1 1/4"),
        (42, "00000", "00042"),
        (datetime.date(2027, 2, 1), "mm-dd-yy", "1 February 2027"),
        (datetime.time(14, 30), "h:mm AM/PM", "2:30 PM"),
        (datetime.timedelta(hours=37.5), "[h]:mm", "37:30"),
        (CellRichText(TextBlock(InlineFont(strike=True), "£45 "), "£60"), "General", "£60"),
        (CellRichText("9 m", TextBlock(InlineFont(vertAlign="superscript"), "2")), "@", "9 m²"),
    ],
)
def test_value_is_read_as_shown(value, number_format, expected):
    sheet = create_sheet([FEE_ROWS[0], ["Hall", value, 90]])
    sheet["B2"].number_format = number_format
    assert read_sheet(sheet).text.replace("£ ", "£") == f"Room: Hall; Fee: {expected}; Seats: 90"


def test_struck_out_row_is_left_out():
    sheet = create_sheet(FEE_ROWS)
    for cell in sheet[2]:
        cell.font = Font(strike=True)
    assert list_lines(read_sheet(sheet)) == FEE_LINES[1:]


def test_merged_cells_apply_to_each_row_and_column():
    sheet = create_sheet(
        [["Site", "Hours", None], [None, "From", "To"], ["Leeds", 9, 12], [None, 14, 17]]
    )
    for reference in ("A1:A2", "B1:C1", "A3:A4"):
        sheet.merge_cells(reference)
    assert list_lines(read_sheet(sheet))[-1] == "Site: Leeds; Hours, From: 14; Hours, To: 17"


def test_charts_and_uncalculated_formulas_give_warnings_with_their_location():
    sheet = create_sheet([*FEE_ROWS, ["Loft", "=B2*2", "6"]])
    sheet.title = "Fees"
    sheet.add_chart(BarChart(), "F7")
    formula_warning, chart_warning = read_sheet(sheet).warnings
    assert "sheet “Fees”: B4" in formula_warning
    assert "chart or diagram on sheet “Fees” at row 7" in chart_warning


def test_word_limit_applies(read_rows, monkeypatch):
    monkeypatch.setattr(errors, "MAX_WORDS", 8)
    with pytest.raises(UnreadableDocument) as raised:
        read_rows(FEE_ROWS)
    assert raised.value.cause is ReadErrorCause.TOO_LARGE


def test_merged_range_of_a_whole_sheet_is_rejected():
    sheet = create_sheet(FEE_ROWS)
    sheet.merged_cells.add("A1:XFD1048576")
    with pytest.raises(UnreadableDocument, match="cells"):
        read_sheet(sheet)
