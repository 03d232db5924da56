//! A GitHub App on the fake: it checks the app's signed tokens, and hands out those of its installation.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::state::{State, Token};
use crate::forge::front::{Answer, Call};

/// What PKCS #8 has before the PKCS #1 key, which is the form that GitHub hands out.
const WRAPPING: usize = 26;

pub struct App {
    public_key: Vec<u8>,
    rights: Vec<String>,
    seconds: i64,
}

impl App {
    /// With its private key.
    pub fn new(rights: &[&str], seconds: i64) -> (Self, String) {
        let key = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
        let text = STANDARD.encode(&key.as_der().unwrap().as_ref()[WRAPPING..]);
        let lines: Vec<_> = text
            .as_bytes()
            .chunks(64)
            .map(String::from_utf8_lossy)
            .collect();
        let pem = format!(
            "-----BEGIN {0}-----\n{1}\n-----END {0}-----\n",
            "RSA PRIVATE KEY",
            lines.join("\n")
        );
        let rights = rights.iter().map(|&right| right.into()).collect();
        (
            Self {
                public_key: key.public_key().as_ref().to_vec(),
                rights,
                seconds,
            },
            pem,
        )
    }

    fn has_signed(&self, token: &str) -> Option<()> {
        let (signed, signature) = token.rsplit_once('.')?;
        let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &self.public_key);
        key.verify(signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).ok()?)
            .ok()?;
        let claims: Value =
            serde_json::from_slice(&URL_SAFE_NO_PAD.decode(signed.split_once('.')?.1).ok()?)
                .ok()?;
        let now = Timestamp::now().as_second();
        (claims["iss"] == 7
            && claims["iat"].as_i64()? <= now
            && (now..=now + 600).contains(&claims["exp"].as_i64()?))
        .then_some(())
    }
}

/// `None` unless the app has signed the call.
pub fn answer(state: &mut State, call: &Call) -> Option<Answer> {
    let id = state.next_id();
    let app = state.app.as_ref()?;
    app.has_signed(call.header("authorization").strip_prefix("Bearer ")?)?;
    match call.uri.path() {
        "/api/v3/repos/acme/widgets/installation" => {
            Some(Answer::json(200, json!({ "id": 9, "app_slug": "helper" })))
        }
        "/api/v3/app/installations/9/access_tokens"
            if call.json()["repositories"] == json!(["widgets"]) =>
        {
            let token = format!("ghs-of-the-fake-{id}");
            let permissions: Value = app
                .rights
                .iter()
                .filter_map(|right| right.split_once('='))
                .collect();
            let expires = (Timestamp::now() + SignedDuration::from_secs(app.seconds)).to_string();
            state.tokens.insert(
                token.clone(),
                Token {
                    user: "helper[bot]".into(),
                    scopes: app.rights.clone(),
                },
            );
            Some(Answer::json(
                201,
                json!({ "token": token, "expires_at": expires, "permissions": permissions }),
            ))
        }
        _ => None,
    }
}
