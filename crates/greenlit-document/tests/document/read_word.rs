use greenlit_document::{Error, Format, text};

use crate::docx::*;

#[test]
fn the_resume_reads_from_its_header_to_its_last_line() {
    let text = read(RESUME);
    assert!(text.starts_with(
        "Sam Example | sam@example.com | 555-0100\nSam Example\nSoftware engineer with five years"
    ));
    assert!(text.contains("Payments\tJan 2020 to Mar 2023\nResponsible for the billing service\n"));
    assert!(text.contains("\nLanguages\nPython, Rust, SQL\nTools\n"));
    assert!(text.ends_with("Example University, 2017\n"));
}

#[test]
fn tabs_breaks_links_and_entities_are_text_but_tab_stops_are_not() {
    let stops = r#"<w:pPr><w:tabs><w:tab w:pos="9"/></w:tabs></w:pPr>"#;
    let runs = "<w:r><w:t>R&amp;D &#233;</w:t><w:tab/><w:t>b</w:t><w:br/></w:r>";
    assert_eq!(
        read(&docx(
            &(paragraph(&[stops, runs, &link("site")]) + "<w:p/>")
        )),
        "R&D é\tb↵site\n\n"
    );
}

#[test]
fn a_text_box_is_read_once_after_its_paragraph() {
    let body =
        paragraph(&[&run("", "a"), &text_box(&line("boxed")), &run("", "b")]) + &line("next");
    assert_eq!(read(&docx(&body)), "ab\nboxed\nnext\n");
}

#[test]
fn hidden_text_is_not_read_even_when_a_style_hides_it() {
    let styles = r#"<w:style w:styleId="A"><w:rPr><w:vanish/></w:rPr></w:style>
                    <w:style w:styleId="B"><w:basedOn w:val="A"/></w:style>"#;
    let body = paragraph(&[
        &run("<w:rPr><w:vanish/></w:rPr>", "direct"),
        &run(r#"<w:rPr><w:rStyle w:val="B"/></w:rPr>"#, "styled"),
        &run(
            r#"<w:rPr><w:rStyle w:val="B"/><w:vanish w:val="0"/></w:rPr>"#,
            "shown",
        ),
    ]) + &paragraph(&[r#"<w:pPr><w:pStyle w:val="B"/></w:pPr>"#, &run("", "whole")]);
    assert_eq!(
        read(&docx_with(&body, &[("styles", "styles", styles)])),
        "shown\n"
    );
}

#[test]
fn tracked_changes_read_as_accepted() {
    let body = paragraph(&[
        "<w:del><w:r><w:delText>old</w:delText><w:tab/></w:r></w:del>",
        &format!(
            "<w:moveFrom>{}</w:moveFrom><w:ins>{}</w:ins>",
            run("", "moved"),
            run("", "new")
        ),
    ]);
    assert_eq!(
        read(&docx(
            &(body + "<w:p><w:pPr><w:rPr><w:del/></w:rPr></w:pPr></w:p>")
        )),
        "new\n"
    );
}

#[test]
fn a_field_shows_its_result_and_nothing_of_its_instruction() {
    let [begin, separate, end] = ["begin", "separate", "end"].map(field_mark);
    let inner = [
        &*begin,
        "<w:r><w:instrText>PAGE</w:instrText></w:r>",
        &separate,
        &run("", "1"),
        &end,
    ]
    .concat();
    assert_eq!(
        read(&docx(&paragraph(&[
            &begin,
            &inner,
            &separate,
            &run("", "result"),
            &end
        ]))),
        "result\n"
    );
}

#[test]
fn only_the_headers_notes_and_footers_in_use_are_read() {
    let body = paragraph(&[
        &run("", "body"),
        r#"<w:r><w:footnoteReference w:id="2"/></w:r>"#,
    ]) + r#"<w:sectPr><w:footerReference r:id="footer"/><w:headerReference r:id="header"/>
             <w:headerReference w:type="first" r:id="cover"/></w:sectPr>"#;
    let notes = format!(
        r#"<w:footnote w:id="0"><w:p/></w:footnote><w:footnote w:id="2">{}</w:footnote>"#,
        line("note")
    );
    let others = [
        ("footer", "ftr", &*line("foot")),
        ("header", "hdr", &line("head")),
        ("cover", "hdr", &line("switched off")),
        ("comments", "comments", &line("remark")),
        ("footnotes", "footnotes", &notes),
    ];
    assert_eq!(read(&docx_with(&body, &others)), "head\nbody\nnote\nfoot\n");
}

#[test]
fn other_files_named_docx_are_told_apart() {
    let old = b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1".to_vec();
    let encrypted = old
        .iter()
        .copied()
        .chain("EncryptedPackage".encode_utf16().flat_map(u16::to_le_bytes))
        .collect();
    let other_zip = zip(&[("a.txt".into(), "a".into())]);
    let errors = [old, encrypted, other_zip, b"plain".to_vec()]
        .map(|bytes| text(Format::Word, &bytes).unwrap_err());
    assert_eq!(
        errors,
        [
            Error::OldWord,
            Error::Encrypted,
            Error::NotWord,
            Error::NotWord
        ]
    );
}

#[test]
fn broken_xml_is_reported_with_its_part() {
    for body in ["<w:p>", "<w:p><w:r><w:t>&unknown;</w:t></w:r></w:p>"] {
        let message = text(Format::Word, &docx(body)).unwrap_err().to_string();
        assert!(
            message.starts_with("its part word/document.xml is damaged"),
            "{message}"
        );
    }
}

#[test]
fn a_file_that_unpacks_past_the_limit_is_refused() {
    assert_eq!(
        text(Format::Word, &docx(&" ".repeat(32 << 20))),
        Err(Error::UnpacksTooLarge)
    );
}

#[test]
fn nesting_is_read_up_to_the_limit() {
    let nested = |depth| docx(&("<w:p>".repeat(depth) + &"</w:p>".repeat(depth)));
    assert_eq!(read(&nested(126)).len(), 126);
    assert_eq!(text(Format::Word, &nested(127)), Err(Error::TooDeep));
}
