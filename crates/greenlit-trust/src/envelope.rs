//! The form of a receipt: an in-toto statement about a green tree, in a DSSE envelope, signed with
//! this machine's key.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use greenlit_core::ids::{Digest, ObjectId};
use greenlit_error::Result;
use greenlit_fs::At;
use greenlit_store::Home;
use serde::{Deserialize, Serialize};

use crate::claim::Claim;
use crate::key;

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
    /// Of the commit's content. cosign matches a subject by no other kind of digest.
    #[serde(default)]
    sha256: Option<Digest>,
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

/// Only for a claim that a green stands behind.
pub(crate) fn seal(
    home: &Home,
    commit: &ObjectId,
    content: &[u8],
    claim: Claim,
) -> Result<Vec<u8>> {
    let digest = Ids {
        git_commit: commit.clone(),
        git_tree: claim.judgement.tree.clone(),
        sha256: Some(Digest::of(content)),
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
    let file = home.machine_key();
    let payload = serde_json::to_vec(&statement).at(&file)?;
    let signed = pre_authentication(&payload);
    let keyid = key::fingerprint_of_own(&file)?;
    // greenlit reads the first, which has its public key in it. The second is for other programs.
    let signatures = [
        key::sign_with_own(&file, NAMESPACE, &signed)?.into_bytes(),
        key::sign_plainly(&file, &signed)?,
    ];
    let signatures = Vec::from(signatures.map(|signature| Signature {
        keyid: keyid.clone(),
        sig: STANDARD.encode(signature),
    }));
    let envelope = Envelope {
        payload_type: PAYLOAD_TYPE.into(),
        payload: STANDARD.encode(payload),
        signatures,
    };
    Ok((serde_json::to_string_pretty(&envelope).at(&file)? + "\n").into_bytes())
}

/// The commit, the claim, and the fingerprint of the key that signed them.
pub fn open(receipt: &[u8]) -> std::result::Result<(ObjectId, Claim, String), String> {
    let envelope: Envelope = serde_json::from_str(&encoding_rs::UTF_8.decode(receipt).0)
        .map_err(|error| error.to_string())?;
    let decode = |text: &str| STANDARD.decode(text).map_err(|error| error.to_string());
    let payload = decode(&envelope.payload)?;
    let signature = decode(&envelope.signatures.first().ok_or("it is not signed")?.sig)?;
    let key = key::verify(&signature, NAMESPACE, &pre_authentication(&payload))?;
    let statement: Statement<serde_json::Value> =
        serde_json::from_slice(&payload).map_err(|error| error.to_string())?;
    if [
        &*envelope.payload_type,
        &statement.kind,
        &statement.predicate_type,
    ] != [PAYLOAD_TYPE, STATEMENT_TYPE, PREDICATE_TYPE]
    {
        return Err(format!(
            "this version does not know its type, {}",
            statement.predicate_type
        ));
    }
    let claim =
        serde_json::from_value::<Claim>(statement.predicate).map_err(|error| error.to_string())?;
    let [subject] = statement.subject;
    if claim.spec_hash != *claim.job.hash()
        || claim.judgement.tree != subject.digest.git_tree
        || !claim.judgement.is_green()
    {
        return Err("it contradicts itself".into());
    }
    Ok((subject.digest.git_commit, claim, key))
}
