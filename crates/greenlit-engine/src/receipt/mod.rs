//! Receipts: an in-toto statement about a green tree, in a DSSE envelope, signed with this machine's key.

mod verify;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use greenlit_core::ids::{Digest, MachineName, ObjectId, RunId};
use greenlit_core::job::Job;
use greenlit_core::money::Spend;
use greenlit_core::record::{Enforcement, Judgement, Request};
use greenlit_core::resources::ResourceLimits;
use greenlit_core::state::RunState;
use greenlit_git::{At, Repo, files};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use self::verify::open;
pub use self::verify::{Expected, Verification};
use crate::signing::key;
use crate::venue::Site;
use crate::{Cost, Engine, Error, Result};

const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "urn:greenlit:receipt:v1";
const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
/// Not the namespace of a job's signature, so neither can stand for the other.
const NAMESPACE: &str = "greenlit-receipt";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signature>,
}

#[derive(Serialize, Deserialize)]
struct Signature {
    keyid: String,
    sig: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statement<P> {
    #[serde(rename = "_type")]
    kind: String,
    subject: [Subject; 1],
    predicate_type: String,
    predicate: P,
}

#[derive(Serialize, Deserialize)]
struct Subject {
    name: String,
    digest: Ids,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ids {
    git_commit: ObjectId,
    git_tree: ObjectId,
}

/// What a receipt says.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    pub run: RunId,
    pub spec_hash: Digest,
    pub job: Job,
    pub hidden: Vec<(usize, Digest)>,
    /// Who signed the job.
    pub signer: String,
    pub seed: ObjectId,
    pub baseline: ObjectId,
    #[serde(flatten)]
    pub judgement: Judgement,
    pub sandbox: Option<Enforcement>,
    /// What each program could take of the machine. `sandbox` says which of these held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<ResourceLimits>,
    /// Of a fleet, where the gate ran on one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<MachineName>,
    /// The host's ports and sockets that the stages could use.
    #[serde(default)]
    pub shared_state: Vec<String>,
    #[serde(default)]
    pub quarantine: Vec<String>,
    pub cost: Cost,
    pub issued: Timestamp,
}

/// The bytes that DSSE signs.
fn pre_authentication(payload: &[u8]) -> Vec<u8> {
    [
        format!(
            "DSSEv1 {} {PAYLOAD_TYPE} {} ",
            PAYLOAD_TYPE.len(),
            payload.len()
        )
        .as_bytes(),
        payload,
    ]
    .concat()
}

impl Claim {
    pub(crate) fn of(state: &RunState, judgement: &Judgement) -> Self {
        Self::about(&state.request, judgement, Site::of(state), state.spend())
    }

    pub(crate) fn about(
        request: &Request,
        judgement: &Judgement,
        site: Site,
        spend: Spend,
    ) -> Self {
        Self {
            run: request.run.clone(),
            spec_hash: request.job.hash().clone(),
            job: request.job.clone(),
            hidden: request.hidden.clone(),
            signer: request.signer.clone(),
            seed: request.seed.clone(),
            baseline: request.baseline.clone(),
            judgement: judgement.clone(),
            limits: site
                .sandbox
                .as_ref()
                .and_then(|found| Some(request.job.resources.over(found.default_limits?))),
            sandbox: site.sandbox,
            machine: site.machine,
            shared_state: request.job.shared_state(),
            quarantine: request.job.quarantine.iter().cloned().collect(),
            cost: spend.into(),
            issued: Timestamp::now(),
        }
    }
}

impl Engine {
    /// Gives a green run its receipt, unless it has one. A crash can come between the verdict and this.
    pub(crate) async fn ensure_receipt(&self, repo: &Repo, state: &RunState) -> Result<()> {
        let (Some(commit), Some(last)) = (state.green_commit(), state.last_judged()) else {
            return Ok(());
        };
        let file = self.home.receipt(&state.request.run);
        if !file.exists() {
            files::write_whole(
                &file,
                &self
                    .attach(repo, commit, Claim::of(state, &last.judgement))
                    .await?,
            )?;
        }
        Ok(())
    }

    /// Gives a commit the receipt of another that has the same tree.
    pub(crate) async fn reissue(
        &self,
        repo: &Repo,
        receipt: &[u8],
        commit: &ObjectId,
    ) -> Result<Vec<u8>> {
        let (_, claim, _) = verify::open(receipt).map_err(Error::BadReceipt)?;
        if repo.tree_of(commit).await? != claim.judgement.tree {
            return Err(Error::BadReceipt("it is about another tree".into()));
        }
        self.attach(repo, commit, claim).await
    }

    /// Signs a claim, and puts it on its commit as a note.
    pub(crate) async fn attach(
        &self,
        repo: &Repo,
        commit: &ObjectId,
        claim: Claim,
    ) -> Result<Vec<u8>> {
        let receipt = self.sign_claim(commit, claim)?;
        repo.set_note(commit, &receipt, &self.home.notes_lock())
            .await?;
        Ok(receipt)
    }

    pub(crate) fn sign_claim(&self, commit: &ObjectId, claim: Claim) -> Result<Vec<u8>> {
        let digest = Ids {
            git_commit: commit.clone(),
            git_tree: claim.judgement.tree.clone(),
        };
        let subject = [Subject {
            name: claim.job.name.to_string(),
            digest,
        }];
        let statement = Statement {
            kind: STATEMENT_TYPE.into(),
            subject,
            predicate_type: PREDICATE_TYPE.into(),
            predicate: claim,
        };
        let file = self.home.machine_key();
        let payload = serde_json::to_vec(&statement).at(&file)?;
        let signature = key::sign_with_own(&file, NAMESPACE, &pre_authentication(&payload))?;
        let signatures = vec![Signature {
            keyid: key::fingerprint(&file).unwrap_or_default(),
            sig: STANDARD.encode(signature),
        }];
        let envelope = Envelope {
            payload_type: PAYLOAD_TYPE.into(),
            payload: STANDARD.encode(payload),
            signatures,
        };
        Ok((serde_json::to_string_pretty(&envelope).at(&file)? + "\n").into_bytes())
    }
}
