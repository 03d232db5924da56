use greenlit_document::rewrite;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::docx::*;

fn words() -> impl Strategy<Value = String> {
    let word = select(vec![
        "one", "Two", " ", " ", "é", "日本", "\t", "↵", "<", "&", "]]>", "\u{2011}", "\u{2028}",
    ]);
    prop::collection::vec(word, 0..6).prop_map(|words| words.concat())
}

fn any_paragraph() -> impl Strategy<Value = String> {
    let inline = (0..9, words()).prop_map(|(kind, words)| {
        let text = words
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;");
        match kind {
            0 => run(BOLD, &text),
            1 => link(&text),
            2 => run("<w:rPr><w:vanish/></w:rPr>", &text),
            3 => text_box(&line(&text)),
            4 => [
                field_mark("begin"),
                field_mark("separate"),
                run("", &text),
                field_mark("end"),
            ]
            .concat(),
            5 => r#"<w:bookmarkStart w:id="1"/><w:r><w:tab/><w:br/></w:r>"#.into(),
            _ => run("", &text),
        }
    });
    let properties = select(vec!["", BULLET, "<w:pPr><w:sectPr/></w:pPr>"]);
    (properties, prop::collection::vec(inline, 0..4))
        .prop_map(|(first, rest)| paragraph(&[first, &rest.concat()]))
}

fn any_document() -> impl Strategy<Value = Vec<u8>> {
    let row = (any_paragraph(), any_paragraph()).prop_map(|(a, b)| table(&[&[&a, &b, "<w:p/>"]]));
    let blocks = prop::collection::vec(prop_oneof![4 => any_paragraph(), 1 => row], 0..6);
    prop_oneof![1 => Just(RESUME.to_vec()), 9 => blocks.prop_map(|blocks| docx(&(blocks.concat() + "<w:p/>")))]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_rewritten_document_reads_as_the_edited_text(
        document in any_document(),
        edits in prop::collection::vec((0..5, any::<Index>(), any::<Index>(), words()), 1..8),
    ) {
        let mut lines: Vec<String> = read(&document).lines().map(String::from).collect();
        for (kind, first, second, words) in edits {
            let at = first.index(lines.len().max(1));
            match kind {
                _ if lines.is_empty() => lines.push(words),
                0 => lines.insert(first.index(lines.len() + 1), words),
                1 => drop(lines.remove(at)),
                2 => lines[at] = words,
                3 => {
                    let other = second.index(lines.len());
                    lines.swap(at, other);
                }
                _ => {
                    let offset = lines[at].floor_char_boundary(second.index(lines[at].len() + 1));
                    lines[at].insert_str(offset, &words);
                }
            }
        }
        let edited: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
        prop_assert_eq!(rewrite(&document, &edited).map(|written| read(&written)), Ok(edited));
    }
}
