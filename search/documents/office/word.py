"""A Word file's hidden and raised text, tables' headers, drop caps, and headers and footers."""

from lxml import etree

from .edits import Edited, attributes, inheriting, mark_header, settings_of, tag_of


def edit_word(file: Edited) -> None:
    style = inheriting(
        (
            attributes(style).get("styleId", ""),
            settings_of(style).get("basedOn", ""),
            settings_of(style.find("{*}rPr")) | {attributes(part).get("type", ""): "on" for part in style},
        )
        for sheet in file.each("word/styles.xml")
        for style in sheet.iterfind("{*}style")
    )
    for part in file.each(r"word/(document|footnotes|endnotes|header|footer)\d*\.xml"):
        for run in list(part.iter(f"{{{etree.QName(part).namespace}}}r")):
            first = next(run.iterancestors("{*}p"), [run])[0]  # `find` would pass over all the other runs
            inherited = settings_of(first) if first.tag == run.tag.removesuffix("r") + "pPr" else {}
            direct = settings_of(run.find("{*}rPr"))
            if run.find("{*}fldChar") is None:  # or the field would never end
                file.restyle_run(run, style(inherited.get("pStyle")) | style(direct.get("rStyle")) | direct)
        for shape in list(part.iter("{*}docPr")):
            file.restyle(shape.getparent(), is_hidden=shape.get("hidden") in ("1", "true"), shift=0)
        for table in part.iter("{*}tbl"):
            is_styled = "firstRow" in style(settings_of(table.find("{*}tblPr")).get("tblStyle"))
            is_off = any(attributes(look).get("firstRow") == "0" for look in table.iterfind("*/{*}tblLook"))
            for number, row in enumerate(table.iterfind("{*}tr")):
                if (is_styled and not is_off and not number) or settings_of(row.find("{*}trPr")).get(
                    "tblHeader"
                ):
                    mark_header(row)
        for frame in list(part.iter("{*}framePr")):
            rest = (paragraph := frame.getparent().getparent()).getnext()
            if attributes(frame).get("dropCap") in ("drop", "margin") and rest is not None:
                start = int(rest.find("{*}pPr") is not None)
                rest[start:start] = paragraph.findall("{*}r")
    for margin in file.each(r"word/(header|footer)\d*\.xml"):
        for paragraph in margin.iter("{*}p"):
            parts = (part for part in paragraph.iterfind(".//{*}r/*") if tag_of(part) in ("t", "tab", "br"))
            file.margins.append("".join(part.text or " " for part in parts))
