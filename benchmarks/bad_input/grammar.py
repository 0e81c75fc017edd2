"""A grammar that generates almost valid files.

In a template, «name» expands to one alternative of that rule, and «name*» to zero to four.
"""

import re
from random import Random

MAX_DEPTH = 7
# ¦ separates alternatives. The first alternative of each rule must terminate.
_RULES = {
    "word": "the¦you must¦leave¦Staff¦POLICY¦a¦and¦I¦of¦See¦How¦is¦no¦e.g.¦U.S.¦Fig.¦Q:¦A:¦1¦2.1¦"
    "30 days¦$40¦May¦Contents¦References¦Table 1¦Page 2¦well-¦Thanks¦Hi¦please¦here¦it¦bursar¦"
    "@bursar¦a@example.com¦https://example.com/a¦Don't say¦Version¦Date¦«unicode»",
    "unicode": "é¦²¦½¦٣¦ß¦İ¦ſ¦ﬁ¦\u0301¦\u200b¦\xa0¦\xad¦\x00¦\x0c¦\x1b[0m¦\x85¦\u2028¦\uf0b7¦"
    "\ue000¦"
    "\ue001¦\ufffe¦😀¦“¦’¦…¦—¦•",
    "punct": " ¦. ¦? ¦, ¦: ¦.¦,¦?¦!¦-¦(¦)¦[¦]¦\"¦'¦/¦_¦*¦@¦\\¦;¦\t¦  ¦\n",
    "token": "«word» ¦«word» ¦«word»«punct»¦«punct»",
    "text": "You must send the form.¦«token*»¦«token*»«token*».¦How do I «token*»?¦Annual Leave¦"
    "«word»¦¦"
    "«word» .... «number»¦«word»:",
    "number": "1¦0¦2¦3¦9¦-1¦40¦1.5¦²¦٣¦¦x¦99999999999999999999¦" + "9" * 5000,
    "marker": "- ¦• ¦1. ¦2. ¦a) ¦(iv) ¦1.2 ¦Q: ¦A: ¦## ¦  ¦\t¦    * ¦Section 1 ¦",
    "line": "«text»\n¦«marker»«text»\n¦\n¦«text»\n\n¦«text»\n=====\n¦```\n¦«text»\t«text»\n¦"
    "| «text» | «text» |\n¦|---|---|\n¦«word»   «word»\n¦«text»\r",
    "txt": "«line*»«line*»«line*»",
    "markup": "«line»¦«line»¦**«text»**¦`«text»`¦[«text»](«word»)¦> ¦~~«text»~~¦[^1]¦[^1]: ¦^[a]¦"
    "!!! note «text»\n    ¦: ¦{% «word» %}¦{{ «word» }}¦{% comment %}¦::: tip\n¦> [!NOTE]\n¦"
    "&#«number»;¦~~~\n¦[a]: «word»\n¦«node»¦{: .a}¦![a](b)¦import a ¦{% highlight ",
    "front": '¦¦---\ntitle: «text»\n---\n¦---\ntitle: "«text»\\U«number»"\n---\n¦'
    "+++\ntitle = '«text»\n+++\n¦---\n# a\n",
    "md": "«front»«markup*»«markup*»«markup*»",
    "attribute": '¦¦ colspan="«number»"¦ rowspan="«number»"¦ start="«number»" type="i"¦ hidden=""¦'
    ' value="«number»"¦ reversed=""¦ role="heading" aria-level="«number»"¦ role="main"¦'
    ' class="toc"¦ class="menu"¦ class="cookie-banner"¦ class="admonition-title"¦ href="#a"¦'
    ' style="mso-list:l1 level2"¦ style="mso-list:Ignore"¦ style="font-weight:bold"¦ alt="«word»"',
    "tag": "p¦p¦b¦a¦div¦span¦h1¦h2¦h3¦ul¦ol¦li¦dl¦dt¦dd¦details¦summary¦pre¦code¦sup¦button¦main¦"
    "nav¦footer¦header¦aside¦table¦tr¦td¦th¦thead¦tfoot¦caption¦title¦del¦img¦br¦html¦body",
    "cell": "<td>«text»</td>¦<td«attribute»>«node»</td>¦<th«attribute»>«text»</th>",
    "row": "<tr>«cell*»«cell»</tr>",
    "node": "«text»¦<«tag»«attribute»>«node*»</>¦<«tag»«attribute»>«node*»</>¦<p>«text»</p>¦"
    "<table>«row*»«row»</table>¦<ol«attribute»><li>«node*»</li><li>«text»</li></ol>",
    "fragment": "«node»¦«node»¦<«tag»«attribute»>¦</«tag»>¦<!--¦&#«number»;¦<![CDATA[¦<?xml ¦"
    "&nbsp;",
    "html": "«fragment*»«fragment*»",
    "macro": "expand¦info¦code¦status¦jira¦include¦html",
    "ac": "ac:rich-text-body¦ac:plain-text-body¦ac:link¦ac:link-body¦ac:task-list¦ac:task¦"
    "ac:layout¦ac:emoticon¦ac:adf-node¦ac:adf-extension¦ac:adf-fallback¦ac:adf-content¦ri:user¦"
    "ri:page¦"
    "time¦a:«word»¦«tag»",
    "storage": '«node»¦<«ac»«attribute»>«storage*»</>¦<time datetime="«number»"/>¦'
    "<![CDATA[«text»]]>¦"
    '<ac:structured-macro ac:name="«macro»"><ac:parameter ac:name="title">«text»</ac:parameter>'
    "<ac:rich-text-body>«storage*»</ac:rich-text-body></ac:structured-macro>¦&«word»;¦&#«number»;",
    "xml": "<ac:layout>«storage*»«storage*»</ac:layout>",
    "style": "a¦b¦Title¦heading 1¦heading ٣¦toc 1¦code",
    "setting": '<w:b/>¦<w:pStyle w:val="«style»"/>¦<w:outlineLvl w:val="«number»"/>¦<w:vanish/>¦'
    '<w:numPr><w:ilvl w:val="«number»"/><w:numId w:val="1"/></w:numPr>¦<w:vMerge/>¦<w:hMerge/>¦'
    '<w:numPr><w:numId w:val="1"/></w:numPr>¦<w:ind w:left="«number»"/>¦<w:tblHeader/>¦'
    '<w:gridSpan w:val="«number»"/>¦<w:gridBefore w:val="«number»"/>¦'
    '<w:vertAlign w:val="superscript"/>',
    "content": '<w:t>«text»</w:t>¦<w:t>«text»</w:t>¦<w:br/>¦<w:fldChar w:fldCharType="begin"/>¦'
    '<w:fldChar w:fldCharType="end"/>¦<w:instrText>TOC</w:instrText>¦<w:sym w:char="F0FC"/>¦'
    "<w:txbxContent>«block»</w:txbxContent>",
    "run": "<w:r><w:t>«text»</w:t></w:r>¦<w:r><w:rPr>«setting»</w:rPr>«content*»</w:r>",
    "tc": "<w:tc/>¦<w:tc>«block»</w:tc>¦<w:tc><w:tcPr>«setting»</w:tcPr>«block»</w:tc>",
    "tr": "<w:tr><w:trPr>«setting»</w:trPr>«tc*»</w:tr>",
    "block": "<w:p>«run»</w:p>¦<w:p><w:pPr>«setting*»</w:pPr>«run*»</w:p>¦<w:tbl>«tr*»</w:tbl>",
    "style_def": "<w:style "
    'w:styleId="«style»"><w:name w:val="«style»"/><w:basedOn w:val="«style»"/>'
    "<w:pPr>«setting»</w:pPr></w:style>",
    "format": "decimal¦bullet¦lowerRoman¦upperLetter¦none",
    "numbering": '<w:num w:numId="1"><w:abstractNumId w:val="1"/></w:num>'
    '<w:abstractNum w:abstractNumId="1"><w:lvl w:ilvl="0"><w:start w:val="«number»"/>'
    '<w:numFmt w:val="«format»"/><w:lvlText w:val="%«number»."/></w:lvl></w:abstractNum>',
    "value": '«word»¦"«text»"¦Why «word»?¦¦«number»¦"¦question¦answer',
    "comma": ",¦,¦;¦\t",
    "record": "«value»,«value»\n¦«value»«comma»«value»«comma»«value»\r\n¦«line»",
    "head": "¦question,answer\n¦sep=«punct»\n¦sep=«unicode»\n¦Q\tA\n¦"
    "id,question,answer,score,created\n",
    "csv": "«head»«record*»«record*»",
}
RULES = {name: choices.split("¦") for name, choices in _RULES.items()}
_RULE_REFERENCE = re.compile(r"«(\w+)(\*?)»")
_ELEMENT = re.compile(r"<«(\w+)»(.*)</>")


def expand_template(template: str, rng: Random, depth: int = 0) -> str:
    """Expand the rule references in `template`. Past `MAX_DEPTH`, use only first alternatives."""

    def expand_reference(match: re.Match[str]) -> str:
        choices = RULES[match[1]][: 1 if depth > MAX_DEPTH else None]
        count = rng.randint(0, 4) if match[2] else 1
        return "".join(expand_template(rng.choice(choices), rng, depth + 1) for _ in range(count))

    if element := _ELEMENT.fullmatch(template):  # "</>" closes the tag that was chosen
        tag = expand_template(f"«{element[1]}»", rng)
        template = f"<{tag}{element[2]}</{tag}>"
    return _RULE_REFERENCE.sub(expand_reference, template)
