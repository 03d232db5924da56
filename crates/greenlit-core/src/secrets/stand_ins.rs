//! Random words that take the place of secrets for a program that may not have them, and are
//! swapped back in what it made.

use std::collections::BTreeMap;

use regex::bytes::Captures;

use super::{Secrets, any_of};
use crate::ids::Digest;

const LETTERS: &[u8; 52] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// Each stand-in is as long as its secret, so that a binary file keeps its layout. It says nothing
/// else about it.
pub struct StandIns {
    seed: Digest,
    by_secret: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl StandIns {
    pub fn new(random: &[u8]) -> Self {
        Self {
            seed: Digest::of(random),
            by_secret: BTreeMap::new(),
        }
    }

    pub fn put_into(&mut self, text: &mut [u8], secrets: &Secrets) {
        for place in secrets.find(text) {
            let number = self.by_secret.len();
            let made = || word(&self.seed, number, place.len());
            let stand_in = self
                .by_secret
                .entry(text[place.clone()].to_vec())
                .or_insert_with(made);
            text[place].copy_from_slice(stand_in);
        }
    }

    /// A function that gives a text with its secrets back, if it has a stand-in. `None` where none
    /// was handed out.
    pub fn into_swap(self) -> Option<impl Fn(&[u8]) -> Option<Vec<u8>> + Send + 'static> {
        let secrets: BTreeMap<_, _> = self
            .by_secret
            .into_iter()
            .map(|(secret, stand_in)| (stand_in, secret))
            .collect();
        let matcher = any_of(secrets.keys().cloned())?;
        Some(move |text: &[u8]| {
            let secret = |found: &Captures<'_>| secrets[&found[0]].clone();
            matcher
                .is_match(text)
                .then(|| matcher.replace_all(text, secret).into_owned())
        })
    }
}

fn word(seed: &Digest, number: usize, length: usize) -> Vec<u8> {
    let letter = |at: usize| {
        let digest = Digest::of(format!("{seed} {number} {at}"));
        LETTERS
            [usize::from_str_radix(&digest.as_str()[..4], 16).unwrap_or_default() % LETTERS.len()]
    };
    (0..length).map(letter).collect()
}
