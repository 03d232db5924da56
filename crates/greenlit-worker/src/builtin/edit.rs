//! Replacing text that a model quotes: exactly if it can, and otherwise line by line without regard
//! to blanks.

const MOST_PLACES: usize = 10;

/// New text gets the byte order mark and the line endings of the file that it goes into.
pub fn in_the_manner_of(old: &str, new: &str) -> String {
    let mark = if old.starts_with('\u{feff}') && !new.starts_with('\u{feff}') {
        "\u{feff}"
    } else {
        ""
    };
    format!("{mark}{}", with_endings_of(old, new))
}

fn with_endings_of(file: &str, text: &str) -> String {
    let is_crlf = 2 * file.matches("\r\n").count() > file.matches('\n').count();
    if is_crlf {
        text.replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        text.to_owned()
    }
}

/// The file's new text, and the line at which the change starts.
pub fn replace(file: &str, old: &str, new: &str, all: bool) -> Result<(String, usize), String> {
    let Some(first) = old.chars().next().filter(|_| !old.trim().is_empty()) else {
        return Err("`old` is blank; quote the text to replace".into());
    };
    let exact = with_endings_of(file, old);
    let line_of = |at: usize| file[..at].matches('\n').count() + 1;
    // Occurrences may overlap, as two lines do in three equal ones.
    let next = |at: &usize| {
        file.get(at + first.len_utf8()..)?
            .find(&exact)
            .map(|found| at + first.len_utf8() + found)
    };
    let lines: Vec<usize> = std::iter::successors(file.find(&exact), next)
        .take(MOST_PLACES)
        .map(line_of)
        .collect();
    match lines[..] {
        [] => loosely(file, old, new),
        [_, _, ..] if !all => Err(ambiguous(&lines)),
        [line, ..] => Ok((file.replace(&exact, &with_endings_of(file, new)), line)),
    }
}

fn ambiguous(lines: &[usize]) -> String {
    let lines: Vec<String> = lines.iter().map(usize::to_string).collect();
    format!(
        "`old` is ambiguous: it matches at lines {}; quote more of the lines around it",
        lines.join(", ")
    )
}

fn indent_of(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

fn loosely(file: &str, old: &str, new: &str) -> Result<(String, usize), String> {
    let body = file.trim_start_matches('\u{feff}');
    let is_filled = |line: &&str| !line.trim().is_empty();
    let lines: Vec<&str> = body.split_inclusive('\n').collect();
    let filled: Vec<usize> = (0..lines.len())
        .filter(|index| is_filled(&&*lines[*index]))
        .collect();
    let wanted: Vec<&str> = old.lines().filter(is_filled).collect();
    let is_same = |(index, line): (&usize, &&str)| {
        lines[*index].split_whitespace().eq(line.split_whitespace())
    };
    let places: Vec<&[usize]> = filled
        .windows(wanted.len())
        .filter(|place| place.iter().zip(&wanted).all(is_same))
        .take(MOST_PLACES)
        .collect();
    let place = match places[..] {
        [] => {
            return Err(
                "`old` is not in the file, even without regard to blanks; read the file again"
                    .into(),
            );
        }
        [place] => place,
        _ => {
            return Err(ambiguous(
                &places.iter().map(|place| place[0] + 1).collect::<Vec<_>>(),
            ));
        }
    };
    // Each depth in the quote stands for the one that the file has on that line.
    let depths: Vec<(&str, &str)> = wanted
        .iter()
        .zip(place)
        .map(|(quoted, index)| (indent_of(quoted), indent_of(lines[*index])))
        .collect();
    if depths.iter().any(|(quoted, real)| {
        depths
            .iter()
            .any(|other| other.0 == *quoted && other.1 != *real)
    }) {
        return Err(format!(
            "`old` matches at line {} only with other indentation, which `new` cannot be fitted to; quote it exactly",
            place[0] + 1
        ));
    }
    let fit = |line: &str| match depths
        .iter()
        .filter(|(quoted, _)| line.starts_with(quoted))
        .max_by_key(|(quoted, _)| quoted.len())
    {
        Some((quoted, real)) if is_filled(&line) => format!("{real}{}\n", &line[quoted.len()..]),
        _ => format!("{line}\n"),
    };
    // Blank lines around the quote were not matched, so they are not put in again.
    let blank =
        |lines: &mut dyn Iterator<Item = &str>| lines.take_while(|line| !is_filled(line)).count();
    let mut put: Vec<&str> = new
        .lines()
        .skip(blank(&mut old.lines()).min(blank(&mut new.lines())))
        .collect();
    put.truncate(
        put.len() - blank(&mut old.lines().rev()).min(blank(&mut put.iter().rev().copied())),
    );
    let first = place[0];
    let last = place[place.len() - 1];
    let put = put.into_iter().map(fit).collect::<String>();
    let put = with_endings_of(
        file,
        if lines[last].ends_with('\n') {
            &put
        } else {
            put.trim_end_matches('\n')
        },
    );
    Ok((
        [
            &file[..file.len() - body.len()],
            &lines[..first].concat(),
            &put,
            &lines[last + 1..].concat(),
        ]
        .concat(),
        first + 1,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_keeps_the_files_own_blanks_and_endings() {
        for (file, old, new, expected) in [
            ("a b a", "b", "c", "a c a"),
            ("x = 1\nx  = 1\n", "x = 1", "y", "y\nx  = 1\n"),
            (
                "\u{feff}a\r\nb\r\nc\r\n",
                "a\nb",
                "1\n2",
                "\u{feff}1\r\n2\r\nc\r\n",
            ),
            ("\u{feff}a \r\n\r\nb", "a\nb", "1\n2", "\u{feff}1\r\n2"),
            (
                "def f():\n\tif a:\n\t\tb\nz\n",
                "\nif a:\n    b\n",
                "\nif c:\n    d\n\ne\n",
                "def f():\n\tif c:\n\t\td\n\n\te\nz\n",
            ),
            ("a\n  é  b\nc\n", "é b", "", "a\nc\n"),
        ] {
            assert_eq!(replace(file, old, new, false).unwrap().0, expected);
        }
        assert_eq!(replace("a b a", "a", "c", true).unwrap().0, "c b c");
    }

    #[test]
    fn a_match_that_is_ambiguous_or_missing_is_refused() {
        for (file, old, why) in [
            ("a\nb\na\n", "a", "at lines 1, 3"),
            ("a\na\na\n", "a\na", "at lines 1, 2"),
            ("a  b\n a b \n", "a\tb", "at lines 1, 2"),
            ("if a:\n  b\n", "if a:\nb", "other indentation"),
            ("a b\n", "ab", "not in the file"),
            ("a\n", " \n", "blank"),
        ] {
            assert!(
                replace(file, old, "x", false).unwrap_err().contains(why),
                "{old}"
            );
        }
    }
}
