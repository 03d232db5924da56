//! A damaged or hostile document gives an error, and never a panic.

use greenlit_document::{Format, new_facts, rewrite, text};

use crate::docx::{bullet, docx, field_mark, line, link, paragraph, run, table, text_box};

fn body() -> String {
    let mixed = paragraph(&[
        &run("<w:b/>", "Ada é"),
        &link("a site"),
        &field_mark("begin"),
        &field_mark("end"),
        &text_box(&line("Boxed")),
    ]);
    [
        line("First &amp; last"),
        bullet("Cut costs"),
        mixed,
        table(&[&["a", "b"], &["c", "d"]]),
    ]
    .concat()
}

#[test]
fn fuzz_word_files() {
    greenlit_mangle::text(&[body()], |body| {
        let file = docx(body);
        if let Ok(read) = text(Format::Word, &file) {
            assert_eq!(
                text(Format::Word, &rewrite(&file, &read).unwrap()).unwrap(),
                read
            );
            _ = rewrite(&file, &format!("New\n{}", read.replace('a', "ä ")));
        }
    });
    greenlit_mangle::bytes(&[docx(&body())], |file| _ = text(Format::Word, file));
}

#[test]
fn fuzz_edits() {
    let file = docx(&body());
    greenlit_mangle::text(&[text(Format::Word, &file).unwrap()], |edited| {
        if let Ok(written) = rewrite(&file, edited) {
            text(Format::Word, &written).unwrap();
        }
    });
}

#[test]
fn fuzz_facts() {
    let sample = "Dr. Ada O'Neil (ada@x.test) joined ACME on 3 Mar 2019–21, and cut $1.2M, 40% and twenty-one jobs by 03/04/2027.";
    greenlit_mangle::text(&[sample], |changed| {
        _ = new_facts(&[sample], changed);
        assert!(new_facts(&[changed], changed).is_empty());
    });
}
