import pytest

from tests.pipeline.readers.builders import format_outline, read_sample

NON_CONTENT_SAMPLES = [
    "<nav><a href=/>Home</a></nav>",
    "<header><a href=/>Acme</a> Since 1990</header>",
    "<div class=sidebar><h3>More</h3><a href=/a>Our latest news</a></div>",
    "<div id=cookie-banner><p>We use cookies.</p><button>Accept</button></div>",
    "<footer>© Acme</footer>",
    "<script>let a = '<p>Hi</p>'</script><style>p {}</style><!-- draft -->",
    "<p hidden>Old rule.</p><p style='display: none'>Older rule.</p>",
    "<div class=hatnote>For other uses, see Pay.</div>",
]
CONTENT_TEMPLATES = [
    "<div class=menu><p>{}</p></div>",
    "<aside>{}</aside>",
    "<section id=cookies><p>{}</p></section>",
    "<div aria-hidden=true><h1>Lunch</h1><p>{}</p></div><div role=dialog>Subscribe</div>",
    "<div class=card-header><a href=#a data-toggle=collapse>{}</a></div>",
    "<div class=references><p>{}</p></div>",
    "<form><p>{}</p></form>",
    "<div role=tabpanel hidden>{}</div>",
    "<div class=faq-answer style='display:none'>{}</div>",
    "<article><header><p>{}</p></header></article>",
    "<main><p>Welcome.</p></main><p>{}</p>",
    "<html><body><p>Welcome.</p></body></html><p>{}</p>",
    "<table><tr><th>Day</th><th>Open</th></tr>{}<tr><td>Monday</td><td>9</td></tr></table>",
    "<h2>Lunch<p>{}</p>",
    "<div class=has-sidebar><a href=/>A very long link to the home page of Acme</a><p>{}</p></div>",
]


def read_html_outline(source):
    return format_outline(read_sample(source, "page.html"))


@pytest.mark.parametrize("markup", NON_CONTENT_SAMPLES)
def test_non_content_elements_are_removed(markup):
    assert read_html_outline(f"{markup}<p>Pay is monthly.</p>") == ["Pay is monthly."]


@pytest.mark.parametrize("template", CONTENT_TEMPLATES)
def test_real_content_is_never_dropped(template):
    assert "Tea and cookies are free." in read_html_outline(
        template.format("Tea and cookies are free.")
    )


def test_citation_edit_and_permalink_links_are_removed_and_exponents_are_kept():
    source = """<h2>Pay<a class=headerlink href=#p>¶</a><span class=mw-editsection>edit</span></h2>
        <p>Desks are 2 m<sup>2</sup>.<sup><a href=#n>[1]</a></sup> They<em>’re</em> new."""
    assert read_html_outline(source) == ["# Pay", "Desks are 2 m². They’re new."]


def test_lists_keep_their_numbers_and_nesting():
    source = """<ol start=3><li>Sign<ol type=a><li>here<li>there</ol><p>Use ink.<li value=9>Post
        <pre>post --now\n  --fast</pre></ol><ol type=I start=4><li>Wait</ol>"""
    assert read_html_outline(source) == [
        *("3. Sign", "  a. here", "  b. there", "  Use ink."),
        *("9. Post", "  ` post --now\n  --fast", "IV. Wait"),
    ]


def test_spanning_cells_are_repeated_in_every_row_and_column():
    source = """<table><tr><th rowspan=2>Site<th colspan=2>Hours<tr><th>From<th>To
        <tr><td rowspan=2>Leeds<td>9<td>12<tr><td>13<td>17</table>"""
    assert read_html_outline(source) == [
        "| Site: Leeds; Hours, From: 9; Hours, To: 12",
        "| Site: Leeds; Hours, From: 13; Hours, To: 17",
    ]


def test_layout_table_is_read_as_plain_blocks():
    source = "<table><tr><td>Welcome.<td><h2>Pay</h2><p>It is monthly.<tr><td>Bye.<td></table>"
    assert read_html_outline(source) == ["Welcome.", "# Pay", "It is monthly.", "Bye."]


@pytest.mark.parametrize(
    "source",
    [
        "<title>Leave policy | Acme</title><p>Ask first.",
        "<title>Acme - Leave policy</title><h1>Leave policy</h1><p>Ask first.",
    ],
)
def test_title_excludes_the_site_name(source):
    assert read_sample(source, "page.html").title == "Leave policy"


def test_lists_are_detected_in_html_exported_by_word():
    source = """<p class=MsoNormal><b>Kit<o:p></o:p></b></p>
        <p style='mso-list:l0 level1 lfo1'><![if !supportLists]><span style='mso-list:Ignore'>1.
        <span>&nbsp;</span></span><![endif]>A laptop</p>
        <p style='mso-list:l0 level2 lfo1'><![if !supportLists]><span style='mso-list:Ignore'>o
        </span><![endif]>with charger</p>"""
    assert read_html_outline(source) == ["# Kit", "1. A laptop", "  • with charger"]


HIDDEN_NOTICE_PAGE = """
    <style>{}</style><h1>Parking</h1>
    <p>A permit costs £4 a day, and is valid in every car park on the site until midnight.</p>
    {}<div class="old wide">Parking is free.</div>
"""


def test_text_hidden_by_a_style_sheet_is_left_out_with_a_warning():
    document = read_sample(HIDDEN_NOTICE_PAGE.format("div.old { display: none }", ""), "a.html")
    assert "free" not in document.text
    assert document.warnings == ("Not read under “Parking”: a hidden passage.",)


@pytest.mark.parametrize(
    ("css", "control"),
    [
        ("@media (max-width: 30em) { .old { display: none } }", ""),
        (".old { display: none } @media (min-width: 30em) { .wide { display: block } }", ""),
        (".old { display: none } input:checked ~ .old { display: block }", ""),
        (".old { display: none }", "<button>Show more</button>"),
        ("nav .old { display: none }", ""),
    ],
)
def test_text_that_a_style_sheet_can_display_is_read(css, control):
    document = read_sample(HIDDEN_NOTICE_PAGE.format(css, control), "a.html")
    assert document.text.endswith("Parking is free.")


@pytest.mark.parametrize(
    ("classes", "is_read"),
    [("thanks hidden", False), ("hidden md:block", True), ("d-none d-lg-block", True)],
)
def test_a_framework_class_hides_text_unless_a_screen_size_displays_it(classes, is_read):
    page = HIDDEN_NOTICE_PAGE.format("", "").replace("old wide", classes)
    assert ("free" in read_sample(page, "a.html").text) is is_read
