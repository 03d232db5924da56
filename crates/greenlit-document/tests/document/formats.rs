use greenlit_document::{Error, Format, MAX_BYTES, text};

#[test]
fn the_extension_decides_the_format_in_any_case() {
    let formats = ["a/CV.DocX", "a.b.PDF", "a.docx/notes", "a.doc", "pdf"].map(Format::of);
    assert_eq!(
        formats,
        [
            Format::Word,
            Format::Pdf,
            Format::Text,
            Format::Text,
            Format::Text
        ]
    );
}

#[test]
fn text_is_decoded_by_its_bom_and_loses_its_carriage_returns() {
    for bytes in [
        &b"\xC3\xA9\r\n"[..],
        b"\xEF\xBB\xBF\xC3\xA9\n",
        b"\xFF\xFE\xE9\0\r\0\n\0",
    ] {
        assert_eq!(text(Format::Text, bytes).unwrap(), "é\n");
    }
}

#[test]
fn malformed_binary_and_huge_files_are_not_text() {
    assert_eq!(text(Format::Text, b"caf\xE9"), Err(Error::NotText));
    assert_eq!(text(Format::Text, b"a\0b"), Err(Error::NotText));
    assert_eq!(
        text(Format::Text, &vec![b'a'; MAX_BYTES + 1]),
        Err(Error::TooLarge)
    );
}
