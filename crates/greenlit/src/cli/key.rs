//! `key`: the public half of the key that signs this machine's receipts.

use greenlit_error::Result;
use greenlit_trust::key;
use serde_json::json;

use super::Context;

pub fn key(context: &Context) -> Result<u8> {
    // A run has a throwaway home, and would be shown a key that signs nothing.
    context.profile.outside_a_run()?;
    let public = key::public_half(&context.profile.home.machine_key())?;
    context.out.result(
        &public.pem,
        &json!({ "publicKey": public.pem, "fingerprint": public.fingerprint }),
    );
    Ok(0)
}
