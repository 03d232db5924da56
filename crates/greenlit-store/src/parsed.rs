//! Rows that are read again and again, and parsed only when they have changed.

use std::sync::{Mutex, PoisonError};

use greenlit_error::Result;

/// What the last read gave, each with its text.
pub(crate) struct Parsed<T>(Mutex<Vec<(String, T)>>);

impl<T> Default for Parsed<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Parsed<T> {
    pub(crate) fn of(
        &self,
        rows: Vec<String>,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut earlier = std::mem::take(&mut *known).into_iter();
        for row in rows {
            let value = match earlier.next().filter(|(text, _)| *text == row) {
                Some((_, value)) => value,
                None => parse(&row)?,
            };
            known.push((row, value));
        }
        Ok(known.iter().map(|(_, value)| value.clone()).collect())
    }
}
