//! The proof that a tree has passed the gate.

use greenlit_core::ids::ObjectId;
use greenlit_core::record::Judgement;
use greenlit_error::{Error, Result};
use greenlit_gate::Verdict;
use greenlit_git::Repo;
use greenlit_store::Home;

use crate::claim::Claim;
use crate::envelope;
use crate::machines::is_trusted;

/// That a tree has passed. Signing a receipt, opening a pull request, merging, accepting and
/// learning each take one.
///
/// It comes from the gate's verdict, or from a receipt that a trusted key has signed:
///
/// ```
/// fn of_the_gate(verdict: &greenlit_gate::Verdict) -> Option<greenlit_trust::Green> {
///     greenlit_trust::Green::of_verdict(verdict)
/// }
/// ```
///
/// A record that says "green", such as a journal's, does not make one:
///
/// ```compile_fail,E0451
/// fn forge(judgement: greenlit_core::record::Judgement) -> greenlit_trust::Green {
///     greenlit_trust::Green { judgement }
/// }
/// ```
///
/// Nor can a verdict be made up, to get one from:
///
/// ```compile_fail,E0423
/// fn forge(judgement: greenlit_core::record::Judgement) -> Option<greenlit_trust::Green> {
///     greenlit_trust::Green::of_verdict(&greenlit_gate::Verdict(judgement))
/// }
/// ```
///
/// Nor can one be read from a file:
///
/// ```compile_fail,E0277
/// fn forge(json: &str) -> serde_json::Result<greenlit_trust::Green> {
///     serde_json::from_str(json)
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Green {
    judgement: Judgement,
}

impl Green {
    /// `None` unless the verdict is green.
    pub fn of_verdict(verdict: &Verdict) -> Option<Self> {
        verdict.is_green().then(|| Self {
            judgement: verdict.record().clone(),
        })
    }

    /// The receipt must be signed by this machine's key, or by that of a machine of its fleet that
    /// it trusts.
    pub fn of_receipt(home: &Home, receipt: &[u8]) -> Result<Self> {
        Self::with_claim(home, receipt).map(|(green, _)| green)
    }

    /// As `of_receipt`, with all that the receipt says.
    pub(crate) fn with_claim(home: &Home, receipt: &[u8]) -> Result<(Self, Claim)> {
        let (_, claim, key) = envelope::open(receipt).map_err(Error::BadReceipt)?;
        match is_trusted(home, &key)? {
            true => Ok((
                Self {
                    judgement: claim.judgement.clone(),
                },
                claim,
            )),
            false => Err(Error::BadReceipt(format!(
                "it is signed by a key that is not trusted here, {key}"
            ))),
        }
    }

    pub fn tree(&self) -> &ObjectId {
        &self.judgement.tree
    }

    pub fn judgement(&self) -> &Judgement {
        &self.judgement
    }

    /// Refuses a commit that has another tree.
    pub async fn check_is_for(&self, repo: &Repo, commit: &ObjectId) -> Result<()> {
        match repo.tree_of(commit).await? == *self.tree() {
            true => Ok(()),
            false => Err(Error::BadReceipt("it is about another tree".into())),
        }
    }
}

#[cfg(test)]
mod tests;
