//! Builds small Word files, and looks inside them.

use std::io::{Cursor, Read, Write};

use greenlit_document::{Format, rewrite, text};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

pub const RESUME: &[u8] = include_bytes!("../../fixtures/resume.docx");
pub const BOLD: &str = "<w:rPr><w:b/></w:rPr>";
pub const BULLET: &str = r#"<w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr>"#;
const NAMESPACES: &str = concat!(
    r#"xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" "#,
    r#"xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships" "#,
    r#"xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006""#
);

pub fn zip(parts: &[(String, String)]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in parts {
        writer
            .start_file(name, SimpleFileOptions::default())
            .unwrap();
        writer.write_all(content.as_bytes()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

pub fn docx(body: &str) -> Vec<u8> {
    docx_with(body, &[])
}

/// Each other part is its kind, which is also its id and its name, its root element and its content.
pub fn docx_with(body: &str, others: &[(&str, &str, &str)]) -> Vec<u8> {
    let relation = |kind: &str, target: &str| {
        format!(r#"<Relationship Id="{kind}" Type="x/{kind}" Target="{target}.xml"/>"#)
    };
    let relations: String = others
        .iter()
        .map(|(kind, ..)| relation(kind, kind))
        .collect();
    let mut parts = vec![
        (
            "_rels/.rels".into(),
            format!(
                "<Relationships>{}</Relationships>",
                relation("officeDocument", "/word/document")
            ),
        ),
        (
            "word/_rels/document.xml.rels".into(),
            format!("<Relationships>{relations}</Relationships>"),
        ),
    ];
    for (kind, root, content) in [("document", "document", &*format!("<w:body>{body}</w:body>"))]
        .iter()
        .chain(others)
    {
        parts.push((
            format!("word/{kind}.xml"),
            format!("\u{FEFF}<w:{root} {NAMESPACES}>{content}</w:{root}>"),
        ));
    }
    zip(&parts)
}

pub fn run(format: &str, text: &str) -> String {
    format!("<w:r>{format}<w:t>{text}</w:t></w:r>")
}

pub fn paragraph(content: &[&str]) -> String {
    format!("<w:p>{}</w:p>", content.concat())
}

pub fn line(text: &str) -> String {
    paragraph(&[&run("", text)])
}

pub fn bullet(text: &str) -> String {
    paragraph(&[BULLET, &run("", text)])
}

pub fn link(text: &str) -> String {
    format!(
        r#"<w:hyperlink r:id="link">{}</w:hyperlink>"#,
        run("", text)
    )
}

pub fn field_mark(kind: &str) -> String {
    format!(r#"<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>"#)
}

pub fn table(rows: &[&[&str]]) -> String {
    let cells = |row: &[&str]| {
        row.iter()
            .map(|cell| format!("<w:tc>{cell}</w:tc>"))
            .collect::<String>()
    };
    format!(
        "<w:tbl>{}</w:tbl>",
        rows.iter()
            .map(|row| format!("<w:tr>{}</w:tr>", cells(row)))
            .collect::<String>()
    )
}

pub fn text_box(content: &str) -> String {
    let content = format!("<w:txbxContent>{content}</w:txbxContent>");
    format!(
        "<w:r><mc:AlternateContent><mc:Choice><w:drawing>{content}</w:drawing></mc:Choice>\
         <mc:Fallback><w:pict>{content}</w:pict></mc:Fallback></mc:AlternateContent></w:r>"
    )
}

pub fn read(docx: &[u8]) -> String {
    text(Format::Word, docx).unwrap()
}

pub fn part(docx: &[u8], name: &str) -> String {
    let mut xml = String::new();
    ZipArchive::new(Cursor::new(docx))
        .unwrap()
        .by_name(name)
        .unwrap()
        .read_to_string(&mut xml)
        .unwrap();
    xml.replace(r#" xml:space="preserve""#, "")
}

/// The body's XML after its text has become `edited`.
pub fn edit(body: &str, edited: &str) -> String {
    let written = rewrite(&docx(body), edited).unwrap();
    assert_eq!(read(&written), edited);
    let xml = part(&written, "word/document.xml");
    xml.split_once("<w:body>")
        .unwrap()
        .1
        .split_once("</w:body>")
        .unwrap()
        .0
        .into()
}
