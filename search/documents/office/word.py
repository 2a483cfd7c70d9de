"""Edits a Word file's hidden and raised text, table headers and drop caps, and collects its page margins."""

from lxml import etree

from .edits import EditedArchive, attributes, mark_header, settings_of, style_lookup, tag_of


def edit_word(file: EditedArchive) -> None:
    style = style_lookup(
        (
            attributes(style).get("styleId", ""),
            settings_of(style).get("basedOn", ""),
            settings_of(style.find("{*}rPr")) | {attributes(part).get("type", ""): "on" for part in style},
        )
        for sheet in file.xml_matching("word/styles.xml")
        for style in sheet.iterfind("{*}style")
    )
    for part in file.xml_matching(r"word/(document|footnotes|endnotes|header|footer)\d*\.xml"):
        for run in list(part.iter(f"{{{etree.QName(part).namespace}}}r")):
            # A paragraph's properties are its first child. `find` would scan all its runs when it has none.
            first = next(run.iterancestors("{*}p"), [run])[0]
            inherited = settings_of(first) if first.tag == run.tag.removesuffix("r") + "pPr" else {}
            direct = settings_of(run.find("{*}rPr"))
            if run.find("{*}fldChar") is None:  # emptying a field's delimiter would leave the field unclosed
                file.restyle_run(run, style(inherited.get("pStyle")) | style(direct.get("rStyle")) | direct)
        for shape in list(part.iter("{*}docPr")):
            file.restyle(shape.getparent(), is_hidden=shape.get("hidden") in ("1", "true"), shift=0)
        for table in part.iter("{*}tbl"):
            is_styled = "firstRow" in style(settings_of(table.find("{*}tblPr")).get("tblStyle"))
            is_off = any(attributes(look).get("firstRow") == "0" for look in table.iterfind("*/{*}tblLook"))
            for number, row in enumerate(table.iterfind("{*}tr")):
                is_repeated_header = settings_of(row.find("{*}trPr")).get("tblHeader")
                if is_repeated_header or (number == 0 and is_styled and not is_off):
                    mark_header(row)
        # A drop cap is stored as a paragraph of its own, so it is moved to the start of the next one.
        for frame in list(part.iter("{*}framePr")):
            paragraph = frame.getparent().getparent()
            rest = paragraph.getnext()
            if attributes(frame).get("dropCap") in ("drop", "margin") and rest is not None:
                start = int(rest.find("{*}pPr") is not None)
                rest[start:start] = paragraph.findall("{*}r")
    for margin in file.xml_matching(r"word/(header|footer)\d*\.xml"):
        for paragraph in margin.iter("{*}p"):
            parts = (part for part in paragraph.iterfind(".//{*}r/*") if tag_of(part) in ("t", "tab", "br"))
            file.margin_lines.append("".join(part.text or " " for part in parts))
