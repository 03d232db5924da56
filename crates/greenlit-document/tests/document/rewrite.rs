use std::io::{Cursor, Read};

use greenlit_document::{Error, rewrite};
use zip::ZipArchive;

use crate::docx::*;

const EMPTIED: &str = "<w:r></w:r><w:r><w:t/></w:r>";

#[test]
fn unchanged_text_gives_the_same_bytes_however_it_was_saved() {
    let text = read(RESUME);
    for saved in [
        text.clone(),
        text.replace('\n', "\r\n"),
        format!("\u{FEFF}{text}"),
        text.trim_end().into(),
    ] {
        assert!(rewrite(RESUME, &saved).unwrap() == RESUME);
    }
}

#[test]
fn an_edit_repacks_only_its_part_and_always_in_the_same_way() {
    let edited = read(RESUME).replace("Responsible for", "Ran");
    let written = rewrite(RESUME, &edited).unwrap();
    assert!(written == rewrite(RESUME, &edited).unwrap());
    let [before, after] = [RESUME, &written].map(|docx| {
        let mut zip = ZipArchive::new(Cursor::new(docx)).unwrap();
        let packed = (0..zip.len()).map(|index| {
            let mut file = zip.by_index_raw(index).unwrap();
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes).unwrap();
            (file.name().unwrap().into_owned(), bytes)
        });
        packed.collect::<Vec<_>>()
    });
    assert_eq!(before.len(), after.len());
    let changed: Vec<_> = before
        .iter()
        .zip(&after)
        .filter(|(a, b)| a != b)
        .map(|(a, _)| &a.0)
        .collect();
    assert_eq!(changed, ["word/document.xml"]);
}

#[test]
fn new_words_take_the_format_of_what_they_replace_or_follow() {
    let body = |[a, b, c]: [&str; 3]| paragraph(&[&run("", a), &run(BOLD, b), &run("", c)]);
    let after = edit(
        &body(["With ", "five years", " of work"]),
        "With over six years of paid work\n",
    );
    assert!(
        after.contains("years</w:t></w:r><w:r><w:t> of paid work"),
        "{after}"
    );
    let after = edit(
        &body(["With ", "five years", " of work"]),
        "With six long years of work\n",
    );
    assert_eq!(after, body(["With ", "six long years", " of work"]));
}

#[test]
fn a_word_that_spans_two_runs_keeps_both() {
    let body = |rest| paragraph(&[&run(BOLD, "Ex"), &run("", rest)]);
    assert_eq!(edit(&body("ample one"), "Example two\n"), body("ample two"));
}

#[test]
fn a_whole_new_sentence_takes_the_main_format_and_not_the_first() {
    let after = edit(
        &paragraph(&[&run(BOLD, "Note"), &run("", " that this is long")]),
        "Other words\n",
    );
    assert!(after.contains(&run("", "Other words")), "{after}");
}

#[test]
fn words_added_beside_a_link_stay_outside_it() {
    let after = edit(&paragraph(&[&link("site")]), "See site now\n");
    assert_eq!(
        after,
        paragraph(&[&run("", "See "), &link("site"), &run("", " now")])
    );
}

#[test]
fn a_line_added_at_either_end_of_a_list_is_a_bullet() {
    let after = edit(
        &[line("Job"), bullet("b"), line("End")].concat(),
        "Job\na\nb\nc\nEnd\n",
    );
    assert_eq!(
        after,
        [
            line("Job"),
            bullet("a"),
            bullet("b"),
            bullet("c"),
            line("End")
        ]
        .concat()
    );
}

#[test]
fn a_reworded_line_stays_in_the_paragraph_that_it_resembles() {
    let after = edit(
        &[line("Old title"), bullet("Worked on tests")].concat(),
        "Wrote tests\n",
    );
    assert_eq!(after, bullet("Wrote tests"));
}

#[test]
fn a_moved_line_takes_its_format_along() {
    let title = paragraph(&[&run(BOLD, "Job "), &link("site")]);
    let after = edit(
        &[&*title, &bullet("a"), &bullet("b")].concat(),
        "a\nb\nJob site\n",
    );
    assert_eq!(after, [bullet("a"), bullet("b"), title].concat());
}

#[test]
fn swapped_rows_stay_in_their_cells() {
    let rows = |[a, b, c, d]: [&str; 4]| table(&[&[&line(a), &line(b)], &[&line(c), &line(d)]]);
    assert_eq!(
        edit(&rows(["a", "b", "c", "d"]), "c\nd\na\nb\n"),
        rows(["c", "d", "a", "b"])
    );
}

#[test]
fn a_deleted_line_leaves_only_its_bookmarks() {
    let marks = [
        r#"<w:bookmarkStart w:id="1"/>"#,
        r#"<w:bookmarkEnd w:id="1"/>"#,
    ];
    let body = paragraph(&[marks[0], &run("", "gone"), marks[1]]) + &line("stays");
    assert_eq!(edit(&body, "stays\n"), marks.concat() + &line("stays"));
}

#[test]
fn a_cell_keeps_one_empty_paragraph() {
    let after = edit(&table(&[&[&(line("a") + &line("b")), &line("c")]]), "c\n");
    assert_eq!(after, table(&[&[&paragraph(&[EMPTIED]), &line("c")]]));
}

#[test]
fn an_empty_cell_can_be_filled() {
    assert_eq!(
        edit(&table(&[&[&line("a"), "<w:p/>"]]), "a\nb\n"),
        table(&[&[&line("a"), &line("b")]])
    );
}

#[test]
fn images_sections_page_breaks_and_open_fields_outlive_their_line() {
    let open_field = field_mark("begin") + &field_mark("separate");
    for kept in [
        "<w:r><w:drawing/></w:r>",
        "<w:pPr><w:sectPr/></w:pPr>",
        r#"<w:r><w:br w:type="page"/></w:r>"#,
        &open_field,
    ] {
        let after = edit(
            &(paragraph(&[kept, &run("", "gone")]) + &line("stays")),
            "stays\n",
        );
        assert_eq!(after, paragraph(&[kept, EMPTIED]) + &line("stays"));
    }
}

#[test]
fn a_new_paragraph_does_not_repeat_a_section_break() {
    let after = edit(
        &paragraph(&["<w:pPr><w:sectPr/></w:pPr>", &run("", "a")]),
        "a\nb\n",
    );
    assert_eq!(after.matches("sectPr").count(), 1);
}

#[test]
fn both_copies_of_a_text_box_change() {
    let body = |text| paragraph(&[&text_box(&line(text))]);
    assert_eq!(edit(&body("old"), "\nnew\n"), body("new"));
}

#[test]
fn an_edited_content_control_is_cut_off_from_its_stored_value() {
    let body = |binding, text| {
        format!(
            "<w:sdt><w:sdtPr>{binding}</w:sdtPr><w:sdtContent>{}</w:sdtContent></w:sdt>",
            line(text)
        )
    };
    assert_eq!(
        edit(&body("<w:dataBinding/>", "old"), "new\n"),
        body("", "new")
    );
}

#[test]
fn a_header_can_be_edited() {
    let written = rewrite(RESUME, &read(RESUME).replace(" | 555-0100", "")).unwrap();
    assert!(part(&written, "word/header1.xml").contains("sam@example.com</w:t>"));
}

#[test]
fn markup_stays_text_while_tabs_and_breaks_become_elements() {
    let after = edit(&line("a"), "</w:t>&amp;\tb↵c\n");
    assert_eq!(
        after,
        "<w:p><w:r><w:t>&lt;/w:t&gt;&amp;amp;</w:t><w:tab/><w:t>b</w:t><w:br/><w:t>c</w:t></w:r></w:p>"
    );
}

#[test]
fn a_character_that_xml_forbids_is_refused_with_its_line() {
    for character in ['\0', '\x0B', '\r', '\u{FFFF}'] {
        let refused = rewrite(&docx(&line("a")), &format!("a\nb{character}c\n"));
        assert_eq!(refused, Err(Error::IllegalCharacter { line: 2, character }));
    }
}

#[test]
fn an_edit_that_would_not_show_is_refused() {
    let body = paragraph(&[&run("", "a"), &field_mark("begin")]);
    assert_eq!(
        rewrite(&docx(&body), "a\ninside the instruction\n"),
        Err(Error::CannotWrite { line: 2 })
    );
}

#[test]
fn a_long_document_with_nothing_in_common_is_rewritten() {
    let body: String = (0..3000).map(|n| line(&format!("old{n}"))).collect();
    let edited: String = (0..3000).map(|n| format!("new{n}\n")).collect();
    assert!(edit(&body, &edited) == body.replace("old", "new"));
}
