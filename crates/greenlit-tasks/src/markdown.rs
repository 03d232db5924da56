//! Putting words from users, workers and repositories into Markdown that a forge only shows.

use greenlit_core::text;

/// Text that is not read as Markdown, HTML, a mention, a reference that closes an issue, or a slash
/// command.
pub fn words(text: &str, most: usize) -> String {
    let mut safe = String::new();
    let text = text::clip(&text::plain(text.trim()), most).replace("://", ":\u{200b}//");
    for c in text.chars() {
        match c {
            '\n' => safe += "<br>",
            '@' | '#' | '!' | '%' => safe.extend(['\\', c, '\u{200b}']),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' => {
                safe.extend(['\\', c])
            }
            '-' | '+' | '/' | '=' if safe.is_empty() => safe.extend(['\\', c]),
            '-' if safe
                .get(safe.len().saturating_sub(2)..)
                .is_some_and(|end| end.eq_ignore_ascii_case("gh")) =>
            {
                safe += "-\u{200b}"
            }
            c => safe.push(c),
        }
    }
    safe
}

pub fn section(title: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: String = items
        .into_iter()
        .map(|item| format!("- {item}\n"))
        .collect();
    if items.is_empty() {
        items
    } else {
        format!("### {title}\n\n{items}\n")
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn other_peoples_words_stay_words() {
        let safe = super::words(
            "/merge\n<img src=x> @all fixes #1 | [a](http://b)\x1b[2J",
            100,
        );
        assert_eq!(
            safe.replace('\u{200b}', "·"),
            r"\/merge<br>\<img src=x\> \@·all fixes \#·1 \| \[a\](http:·//b)"
        );
    }
}
