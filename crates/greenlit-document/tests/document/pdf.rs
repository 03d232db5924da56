//! PDFs laid out as their usual makers do, and ones that cannot be read.

use greenlit_document::{Error, Format, text};

const POSTING: &[u8] = include_bytes!("../../fixtures/posting.pdf");
const HELVETICA: &str = "/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding";
/// Each glyph is 600 wide, as a range in `/W` says. Object 4 has its letters.
const COMPOSITE: &str = "/Subtype/Type0/BaseFont/ArialMT/Encoding/Identity-H/ToUnicode 4 0 R\
    /DescendantFonts[<</Subtype/CIDFontType2/BaseFont/ArialMT/DW 0/W[1 2000 600]>>]";

fn stream(keys: &str, content: &str) -> String {
    format!(
        "<<{keys}/Length {}>>\nstream\n{content}\nendstream",
        content.len()
    )
}

/// Pages that draw `contents` with the font `/F`. `other` is object 4, and the XObject `/X`.
fn pdf_of(font: &str, other: &str, page_keys: &str, contents: &[String]) -> Vec<u8> {
    let kids: String = (0..contents.len())
        .map(|page| format!("{} 0 R ", 5 + 2 * page))
        .collect();
    let resources = "/Resources<</XObject<</X 4 0 R>>/Font<</F 3 0 R>>>>";
    let mut objects = vec![
        "<</Type/Catalog/Pages 2 0 R>>".into(),
        format!(
            "<</Type/Pages/Kids[{kids}]/Count {}/MediaBox[0 0 600 800]{resources}>>",
            contents.len()
        ),
        format!("<</Type/Font{font}>>"),
        other.into(),
    ];
    for content in contents {
        objects.push(format!(
            "<</Type/Page/Parent 2 0 R/Contents {} 0 R{page_keys}>>",
            objects.len() + 2
        ));
        objects.push(content.clone());
    }
    let size = objects.len() + 1;
    let mut file = String::from("%PDF-1.4\n");
    let mut table = format!("xref\n0 {size}\n0000000000 65535 f \n");
    for (number, object) in (1..).zip(objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!(
        "{file}{table}trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{}\n%%EOF\n",
        file.len()
    )
    .into()
}

fn read(font: &str, other: &str, content: &str) -> Result<String, Error> {
    text(
        Format::Pdf,
        &pdf_of(font, other, "", &[stream("", content)]),
    )
}

fn letters(entries: &str) -> String {
    stream(
        "",
        &format!(
            "begincmap 1 begincodespacerange <0000> <FFFF> endcodespacerange {entries} endcmap"
        ),
    )
}

/// One `Td` for each glyph, on a page whose y runs down, as Skia writes for Google Docs and Chrome.
fn glyph_by_glyph(codes: impl Iterator<Item = char>) -> String {
    let glyphs: String = codes
        .map(|code| format!("<{:04X}> Tj 12 0 Td ", u32::from(code)))
        .collect();
    format!("1 0 0 -1 0 800 cm BT /F 20 Tf 1 0 0 -1 10 50 Tm {glyphs} ET")
}

#[test]
fn the_posting_reads_line_by_line() {
    let text = text(Format::Pdf, POSTING).unwrap();
    assert!(
        text.starts_with("Senior Backend Engineer\nExample Corp is hiring"),
        "{text}"
    );
    assert!(text.ends_with("by 30 June 2030.\n"), "{text}");
}

#[test]
fn glyphs_that_are_placed_one_by_one_make_words_in_either_direction() {
    let map = letters(
        "2 beginbfrange <0020> <007A> <0020> <05D0> <05EA> <05D0> endbfrange 1 beginbfchar <0001> <> endbfchar",
    );
    let seen = |drawn: &str| read(COMPOSITE, &map, &glyph_by_glyph(drawn.chars())).unwrap();
    assert_eq!(seen("Will it fill 110 cells"), "Will it fill 110 cells\n");
    assert_eq!(
        seen("2030 \u{5DD}\u{5D5}\u{5DC}\u{5E9}"),
        "\u{5E9}\u{5DC}\u{5D5}\u{5DD} 2030\n"
    );
    assert_eq!(seen("a\u{1}b"), "ab\n");
}

#[test]
fn a_long_text_from_tex_has_its_spaces_ligatures_and_accents() {
    let font = "/Subtype/Type1/BaseFont/Times-Roman/Encoding<</Differences[12/fi 127/dieresis]>>";
    let page = |number| {
        let first = format!(
            r"[(P)15(age)-250({number})-333(\014nds)-222(Z)-83(\177)416(uric)27(h)-333(2019)]TJ"
        );
        stream(
            "",
            &format!(
                "BT /F 10 Tf 70 700 Td {first} /F 7 Tf 4 Ts (3) Tj 0 Ts /F 10 Tf 0 -12 Td [(A)110(V)]TJ ET"
            ),
        )
    };
    let read = text(
        Format::Pdf,
        &pdf_of(font, "null", "", &(1..=300).map(page).collect::<Vec<_>>()),
    )
    .unwrap();
    assert_eq!(
        read,
        (1..=300)
            .map(|number| format!("Page {number} finds Zürich 2019 3\nAV\n"))
            .collect::<String>()
    );
}

#[test]
fn spacing_shadows_and_stated_text_do_not_change_the_words() {
    for (content, expected) in [
        ("2 Tc (WORK DONE) Tj", "WORK DONE"),
        ("[(1)-300(2)-300(3)-300(4)-300(5)-300(6)]TJ", "1 2 3 4 5 6"),
        ("(Bill) Tj 0.4 0.4 Td (Bill) Tj", "Bill"),
        (
            "(o) Tj /Span<</ActualText<FEFF006600660069>>> BDC (#) Tj EMC (ce) Tj",
            "office",
        ),
        (
            "12 TL (one) Tj (two) ' 0 0 (three) \" T* 50 Tz (fo) Tj (ur) Tj",
            "one\ntwo\nthree\nfour",
        ),
        ("0 1 -1 0 50 50 Tm (up) Tj ( we go) Tj", "up we go"),
    ] {
        assert_eq!(
            read(HELVETICA, "null", &format!("BT /F 10 Tf {content} ET"))
                .unwrap()
                .trim_end(),
            expected
        );
    }
}

#[test]
fn what_was_typed_into_a_form_follows_its_page() {
    let fields = "/Annots[<</Subtype/Widget/V(Ada)>><</Subtype/Widget/F 2/V(Unseen)>><</Subtype/Text/Contents(Aside)>>]";
    let file = pdf_of(
        HELVETICA,
        "null",
        fields,
        &[stream("", "BT /F 9 Tf (Name:) Tj ET")],
    );
    assert_eq!(text(Format::Pdf, &file).unwrap(), "Name:\nAda\n");
}

#[test]
fn a_pdf_with_only_an_image_is_called_scanned() {
    let image = stream("/Subtype/Image", "BT /F 9 Tf (Hi) Tj ET");
    assert_eq!(read(HELVETICA, &image, "/X Do"), Err(Error::ScannedPdf));
}

#[test]
fn a_scanned_page_among_others_is_marked() {
    let pages = ["BT /F 9 Tf (Hi) Tj ET", "/X Do", ""].map(|content| stream("", content));
    let file = pdf_of(HELVETICA, &stream("/Subtype/Image", ""), "", &pages);
    assert_eq!(
        text(Format::Pdf, &file).unwrap(),
        "Hi\n[a page with no text; its images are not read]\n"
    );
}

#[test]
fn a_form_is_read_unless_it_draws_itself() {
    assert_eq!(
        read(
            HELVETICA,
            &stream("/Subtype/Form", "BT /F 9 Tf (Hi) Tj ET"),
            "/X Do"
        )
        .unwrap(),
        "Hi\n"
    );
    let message = read(HELVETICA, &stream("/Subtype/Form", "/X Do"), "/X Do")
        .unwrap_err()
        .to_string();
    assert!(message.contains("page 1 is damaged"), "{message}");
}

#[test]
fn text_that_cannot_be_known_is_refused_and_never_guessed() {
    let drawn = |codes: &str| glyph_by_glyph(codes.chars());
    let map = letters("1 beginbfrange <0061> <007A> <0061> endbfrange");
    assert_eq!(
        read(COMPOSITE, &map, &drawn("abcdefghij0")).unwrap(),
        "abcdefghij\u{FFFD}\n"
    );
    let message = read(COMPOSITE, &map, &drawn("abc012"))
        .unwrap_err()
        .to_string();
    assert!(
        message.contains("its fonts do not say which letters they draw"),
        "{message}"
    );
    let message = read("/Subtype/Unheard", "null", &drawn("abc"))
        .unwrap_err()
        .to_string();
    assert!(message.contains("page 1 is damaged"), "{message}");
}

#[test]
fn a_cut_off_pdf_and_another_file_are_errors() {
    assert!(matches!(
        text(Format::Pdf, &POSTING[..200]),
        Err(Error::UnreadablePdf { .. })
    ));
    assert_eq!(text(Format::Pdf, b"<html>"), Err(Error::NotPdf));
}
