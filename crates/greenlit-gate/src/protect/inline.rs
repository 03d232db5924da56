//! Tests inside source files, other than Rust's: Python's doctests and Vitest's in-source blocks.

/// Each doctest, from its first prompt to the blank line or the quotes that end it.
fn doctests(text: &str) -> Vec<String> {
    let (mut examples, mut is_open): (Vec<String>, bool) = (Vec::new(), false);
    for line in text.lines().map(str::trim) {
        let (line, closes) = ["\"\"\"", "'''"]
            .iter()
            .find_map(|quotes| line.strip_suffix(quotes))
            .map_or((line, false), |rest| (rest, true));
        if line.contains(">>> ") && (!is_open || line.starts_with(">>> ")) {
            examples.push(String::new());
            is_open = true;
        }
        is_open &= !line.is_empty();
        examples
            .last_mut()
            .filter(|_| is_open)
            .into_iter()
            .for_each(|example| *example += &format!("{line}\n"));
        is_open &= !closes;
    }
    examples
}

/// Whether every example of the old text is in the new one, in the same order.
pub fn keeps_doctests(old: &str, new: &str) -> bool {
    let mut now = doctests(new).into_iter();
    doctests(old)
        .iter()
        .all(|example| now.any(|found| found == *example))
}

/// The code of `code` with the in-source block of `donor`. By Vitest's convention, that block ends the file.
pub fn splice_vitest(code: &str, donor: &str) -> String {
    let start = |text: &str| {
        let found = text.find("import.meta.vitest");
        found.map_or(text.len(), |at| {
            text[..at].rfind('\n').map_or(0, |newline| newline + 1)
        })
    };
    format!("{}{}", &code[..start(code)], &donor[start(donor)..])
}
