use std::process::Command;

use greenlit_document::{Error, Format, MAX_BYTES, text};

const POSTING: &[u8] = include_bytes!("../../fixtures/posting.pdf");

/// One page that draws `content`. Its XObject `/X` has the given subtype and stream.
fn pdf(content: &str, subtype: &str, stream: &str) -> Vec<u8> {
    let objects = [
        "<</Type/Catalog/Pages 2 0 R>>".into(),
        "<</Type/Pages/Kids[3 0 R]/Count 1>>".into(),
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R/Resources<</XObject<</X 5 0 R>>\
         /Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>"
            .into(),
        format!("<</Length {}>>\nstream\n{content}\nendstream", content.len()),
        format!("<</Subtype/{subtype}/Length {}>>\nstream\n{stream}\nendstream", stream.len()),
    ];
    let (mut file, mut table) = (String::from("%PDF-1.4\n"), String::from("xref\n0 6\n0000000000 65535 f \n"));
    for (number, object) in (1..).zip(objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!("{file}{table}trailer\n<</Size 6/Root 1 0 R>>\nstartxref\n{}\n%%EOF\n", file.len()).into()
}

#[test]
fn the_extension_decides_the_format_in_any_case() {
    let formats = ["a/CV.DocX", "a.b.PDF", "a.docx/notes", "a.doc", "pdf"].map(Format::of);
    assert_eq!(formats, [Format::Word, Format::Pdf, Format::Text, Format::Text, Format::Text]);
}

#[test]
fn text_is_decoded_by_its_bom_and_loses_its_carriage_returns() {
    for bytes in [&b"\xC3\xA9\r\n"[..], b"\xEF\xBB\xBF\xC3\xA9\n", b"\xFF\xFE\xE9\0\r\0\n\0"] {
        assert_eq!(text(Format::Text, bytes).unwrap(), "é\n");
    }
}

#[test]
fn malformed_binary_and_huge_files_are_not_text() {
    assert_eq!(text(Format::Text, b"caf\xE9"), Err(Error::NotText));
    assert_eq!(text(Format::Text, b"a\0b"), Err(Error::NotText));
    assert_eq!(text(Format::Text, &vec![b'a'; MAX_BYTES + 1]), Err(Error::TooLarge));
}

#[test]
fn the_posting_reads_line_by_line() {
    let text = text(Format::Pdf, POSTING).unwrap();
    assert!(text.starts_with("Senior Backend Engineer\nExample Corp is hiring"), "{text}");
    assert!(text.ends_with("by 30 June 2030.\n"), "{text}");
}

#[test]
fn a_pdf_with_only_an_image_is_called_scanned() {
    assert_eq!(text(Format::Pdf, &pdf("/X Do", "Image", "Tj")), Err(Error::ScannedPdf));
}

#[test]
fn a_form_is_read_unless_it_draws_itself() {
    assert_eq!(text(Format::Pdf, &pdf("/X Do", "Form", "BT /F 9 Tf (Hi) Tj ET")).unwrap(), "Hi\n");
    let message = text(Format::Pdf, &pdf("/X Do", "Form", "/X Do")).unwrap_err().to_string();
    assert!(message.contains("nested more than 32 deep"), "{message}");
}

#[test]
fn a_cut_off_pdf_and_another_file_are_errors() {
    assert!(matches!(text(Format::Pdf, &POSTING[..200]), Err(Error::UnreadablePdf { .. })));
    assert_eq!(text(Format::Pdf, b"<html>"), Err(Error::NotPdf));
}

#[test]
fn a_panic_of_the_pdf_library_is_an_error() {
    let message = text(Format::Pdf, &pdf("BT /Missing 9 Tf (a) Tj ET", "Form", "")).unwrap_err().to_string();
    assert!(message.contains("a font or feature that is not supported"), "{message}");
}

#[test]
fn a_panic_of_the_pdf_library_prints_nothing() {
    let arguments = ["--exact", "formats::a_panic_of_the_pdf_library_is_an_error", "--nocapture"];
    let output = Command::new(std::env::current_exe().unwrap()).args(arguments).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"));
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
}
