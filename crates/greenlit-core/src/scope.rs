//! Sets of repository paths, written as globs.

use std::path::Path;

use globset::{ErrorKind, GlobBuilder, GlobSet, GlobSetBuilder};

/// `*` stays inside a folder, `**` crosses folders, and a glob that matches a folder covers all
/// that is in it. Brackets and braces also stand for themselves, so that a path such as
/// `app/[id]/page.tsx` means that file.
#[derive(Clone, Debug, Default)]
pub struct Globs {
    written: Vec<String>,
    set: GlobSet,
    outer: Option<Box<Self>>,
    also: Vec<String>,
}

impl Globs {
    pub fn new<S: AsRef<str>>(globs: impl IntoIterator<Item = S>) -> Result<Self, String> {
        let written: Vec<String> = globs
            .into_iter()
            .map(|glob| glob.as_ref().to_owned())
            .collect();
        let mut set = GlobSetBuilder::new();
        for glob in &written {
            if glob.starts_with('!') {
                return Err("a glob cannot be negated; list what should match".into());
            }
            let glob = relative(glob)?;
            let glob = if glob.is_empty() { "**".into() } else { glob };
            let build = |form: &str| GlobBuilder::new(form).literal_separator(true).build();
            let as_pasted = with_plain_brackets(&glob);
            let mut forms = vec![as_pasted.as_str()];
            match build(&glob) {
                Ok(_) => forms.extend((glob != as_pasted).then_some(glob.as_str())),
                // As in `app/[user-id]`, where `r-i` is no range.
                Err(error) if matches!(error.kind(), ErrorKind::InvalidRange(..)) => {}
                Err(error) => return Err(error.kind().to_string()),
            }
            for form in forms
                .into_iter()
                .flat_map(|form| [format!("{form}/**"), form.to_owned()])
            {
                set.add(build(&form).map_err(|error| error.kind().to_string())?);
            }
        }
        Ok(Self {
            set: set.build().map_err(|error| error.to_string())?,
            written,
            outer: None,
            also: Vec::new(),
        })
    }

    pub fn matches(&self, path: impl AsRef<Path>) -> bool {
        let is_within = self.set.is_match(&path)
            && self
                .outer
                .as_ref()
                .is_none_or(|outer| outer.matches(path.as_ref()));
        is_within || self.also.iter().any(|also| path.as_ref() == also)
    }

    /// These paths as well, which are not globs.
    #[must_use]
    pub fn and(mut self, paths: impl IntoIterator<Item = String>) -> Self {
        self.also.extend(paths);
        self
    }

    /// Only the paths that both match.
    #[must_use]
    pub fn within(self, outer: &Self) -> Self {
        Self {
            outer: Some(outer.clone().into()),
            ..self
        }
    }

    /// Whether all that a glob names seems to be among these. It goes by samples, so it advises and
    /// never enforces.
    pub fn contains(&self, glob: &str) -> bool {
        let glob = relative(glob)
            .map(|glob| if glob.is_empty() { "**".into() } else { glob })
            .unwrap_or_default();
        // A sample may be a folder, as `src` is in `src/**`.
        let is_among = |sample: &String| {
            ["", "/§/§"]
                .iter()
                .any(|below| self.matches(sample.replace('*', "§§") + below))
        };
        [glob.replace("**", "§/§/§"), glob.replace("**/", "")]
            .iter()
            .all(is_among)
    }

    pub fn written(&self) -> &[String] {
        &self.written
    }
}

fn with_plain_brackets(glob: &str) -> String {
    let mut plain = String::new();
    for letter in glob.chars() {
        if "[]{}".contains(letter) && !plain.ends_with('\\') {
            plain.push('\\');
        }
        plain.push(letter);
    }
    plain
}

/// A path inside the repository in its plain form: no `./`, no trailing `/`, and empty for the
/// root.
pub fn relative(path: &str) -> Result<String, String> {
    let parts: Vec<&str> = path
        .split('/')
        .filter(|part| !matches!(*part, "" | "."))
        .collect();
    if path.trim().is_empty() {
        Err("the path is empty".into())
    } else if path.starts_with('/') || path.starts_with("~/") || parts.contains(&"..") {
        Err("the path must be relative, and stay inside the repository".into())
    } else if path
        .split('\\')
        .skip(1)
        .any(|rest| !rest.starts_with(['[', ']', '{', '}', '?']))
    {
        Err("folders are separated by `/`, not `\\`".into())
    } else {
        Ok(parts.join("/"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_name_a_folder_covers_its_files() {
        for glob in ["src", "src/", "./src", "src/**", "."] {
            assert!(Globs::new([glob]).unwrap().matches("src/a/b.rs"), "{glob}");
        }
        assert!(!Globs::new(["src"]).unwrap().matches("srcs/a.rs"));
        assert!(!Globs::new(["*.rs"]).unwrap().matches("src/a.rs"));
    }

    #[test]
    fn a_pasted_path_means_that_file() {
        for path in [
            "app/[id]/page.tsx",
            "app/[[...slug]]/a.ts",
            "pages/[user-id].vue",
            "{{name}}/a",
            "(shop)/[!x]/$a",
        ] {
            assert!(Globs::new([path]).unwrap().matches(path), "{path}");
        }
        for glob in [
            "app/[id]",
            "app/[id]/**",
            "app/[id]/*.tsx",
            "**/[id]/page.*",
            r"app/\[id\]/page.tsx",
            "app/*/*.{ts,tsx}",
        ] {
            assert!(
                Globs::new([glob]).unwrap().matches("app/[id]/page.tsx"),
                "{glob}"
            );
        }
        assert!(Globs::new(["*.[ch]"]).unwrap().matches("a.h"));
    }

    #[test]
    fn a_glob_cannot_leave_the_repository() {
        for glob in ["/etc/**", "../x", "src/../../x", "", "src\\**", "!tests"] {
            assert!(Globs::new([glob]).is_err(), "{glob}");
        }
    }
}
