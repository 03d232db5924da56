//! What a repository's settings, a branch's protection and the rulesets ask of a merge.

use serde_json::Value;

use crate::dialect::{self, strings};
use crate::http::Http;
use crate::{Error, Method, Result, Rules};

pub(super) async fn of(http: &Http, name: &str) -> Result<Rules> {
    let repository: Value = dialect::visible(http).await?;
    let branch: Value = http
        .get(http.repo(&["branches", name])?)
        .await?
        .found()?
        .unwrap_or_default();
    let applied: Vec<Value> = match http
        .list(http.repo(&["rules", "branches", name])?, None)
        .await
    {
        // A private repository on the free plan has no rulesets, and nor has an old server.
        Err(Error::Denied { .. } | Error::Refused(_)) => Vec::new(),
        applied => applied?,
    };
    let protection = &branch["protection"];
    let mut checks: Vec<&str> =
        match protection["required_status_checks"]["enforcement_level"] == "off" {
            true => Vec::new(),
            false => strings(&protection["required_status_checks"]["contexts"]).collect(),
        };
    let mut methods = dialect::methods(
        &repository,
        [
            "allow_squash_merge",
            "allow_merge_commit",
            "allow_rebase_merge",
        ],
    );
    for parameters in applied.iter().map(|rule| &rule["parameters"]) {
        let required = parameters["required_status_checks"]
            .as_array()
            .into_iter()
            .flatten();
        checks.extend(required.filter_map(|check| check["context"].as_str()));
        if let Some(allowed) = parameters["allowed_merge_methods"].as_array() {
            methods.retain(|method| allowed.contains(&serde_json::json!(method)));
        }
    }
    let has = |kind: &str| {
        protection[kind]["enabled"] == true || applied.iter().any(|rule| rule["type"] == kind)
    };
    methods.retain(|method| *method != Method::Merge || !has("required_linear_history"));
    Ok(Rules {
        methods: if has("merge_queue") {
            vec![Method::Queue]
        } else {
            methods
        },
        checks: checks.into_iter().map(globset::escape).collect(),
        is_protected: branch["protected"] == true || !applied.is_empty(),
        is_for_others: false,
        wants_signatures: has("required_signatures"),
    })
}
